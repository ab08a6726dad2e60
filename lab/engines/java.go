package engines

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tidegate/tidegate/lab/proc"
)

// nobody is the user that a lab run by root gives its engines to, as OpenSearch refuses root.
const nobody = "65534"

// sandbox is a directory in which Java programs run.
type sandbox struct {
	// prefix is where make engines installed them.
	prefix string
	dir    string
}

func newSandbox() (sandbox, error) {
	tools, err := proc.FindTools(".")
	if err != nil {
		return sandbox{}, err
	}
	prefix, err := filepath.EvalSymlinks(filepath.Join(tools, "..", "engines"))
	if err != nil {
		return sandbox{}, fmt.Errorf("find the search engines: %w; run make engines", err)
	}
	// A test's own temporary directory is closed to other users.
	dir, err := os.MkdirTemp("", "tidegate-engine-")
	if err != nil {
		return sandbox{}, fmt.Errorf("make the engine's directory: %w", err)
	}
	s := sandbox{prefix: prefix, dir: dir}
	host, err := os.Hostname()
	return s, errors.Join(err, os.Chmod(dir, 0o755), s.resolve("localhost "+host))
}

func (s sandbox) path(elements ...string) string {
	return filepath.Join(s.dir, filepath.Join(elements...))
}

// mkdir makes a directory that the engine's user can write.
func (s sandbox) mkdir(elements ...string) error {
	return errors.Join(os.MkdirAll(s.path(elements...), 0o755), os.Chmod(s.path(elements...), 0o777))
}

// add appends a line to a file.
func (s sandbox) add(name, line string) error {
	file, err := os.OpenFile(s.path(name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, line)
	return errors.Join(err, file.Close())
}

// resolve points host names at loopback. The programs know no others, and never ask DNS.
func (s sandbox) resolve(names string) error { return s.add("hosts", "127.0.0.1 "+names) }

// java starts a small JVM that favours a quick start. Its files go in the directory called name.
func (s sandbox) java(ctx context.Context, name string, ready func(context.Context) error, args ...string) (*proc.Process, error) {
	if err := s.mkdir(name); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	command := append([]string{
		filepath.Join(s.prefix, "lib/jvm/bin/java"),
		"-Xms256m", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Djava.net.preferIPv4Stack=true", "-Djdk.net.hosts.file=" + s.path("hosts"), "-Djava.io.tmpdir=" + s.path(name),
	}, args...)
	if os.Geteuid() == 0 {
		setpriv, err := exec.LookPath("setpriv")
		if err != nil {
			return nil, fmt.Errorf("start %s as another user than root: %w", name, err)
		}
		// A change of user clears the signal that ends the child with its parent.
		command = append([]string{setpriv, "--reuid", nobody, "--regid", nobody, "--clear-groups", "--pdeathsig", "KILL"}, command...)
	}
	return proc.Start(ctx, proc.Spec{Path: command[0], Args: command[1:], Log: s.path(name + ".log"), Ready: ready})
}

package main

import (
	"archive/tar"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var account = authn.Basic{Username: "releaser", Password: "secret"}

// standIns writes a small file in place of each architecture's program, and returns the arguments that name them.
func standIns(t *testing.T, archs ...string) (args []string) {
	for _, arch := range archs {
		program := filepath.Join(t.TempDir(), "tidegate")
		require.NoError(t, os.WriteFile(program, []byte("a program for "+arch), 0o600))
		args = append(args, "linux/"+arch+"="+program)
	}
	return args
}

// pack runs the command for the version v1.2.3, and returns its archive and what it printed.
func pack(t *testing.T, args ...string) (archive, printed string, err error) {
	archive = filepath.Join(t.TempDir(), "new directory", "image.tar")
	var out strings.Builder
	err = run(append([]string{"-version=v1.2.3", "-archive=" + archive}, args...), &out)
	return archive, out.String(), err
}

// startRegistry serves a registry on loopback that admits only account, and hides the user's own logins.
func startRegistry(t *testing.T) (host string) {
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"} {
		t.Setenv(variable, t.TempDir())
	}
	for _, variable := range []string{"REGISTRY_AUTH_FILE", "DOCKER_AUTH_CONFIG", "REGISTRY_USER", "REGISTRY_PASSWORD"} {
		t.Setenv(variable, "")
	}
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != account.Username || password != account.Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// must is for calls that fail only if the image is broken.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func filesOf(t *testing.T, image v1.Image) map[string]file {
	files := map[string]file{}
	stream := mutate.Extract(image)
	defer stream.Close()
	for entries := tar.NewReader(stream); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		assert.True(t, header.ModTime.Equal(time.Unix(0, 0)), "%s has the time of its build", header.Name)
		if header.Typeflag == tar.TypeDir {
			assert.EqualValues(t, 0o755, header.Mode, header.Name)
		} else {
			files["/"+header.Name] = file{mode: header.Mode, content: must(io.ReadAll(entries))}
		}
	}
}

func TestTheRegistryAndTheArchiveGetTheSameImageForEachArchitecture(t *testing.T) {
	repository := startRegistry(t) + "/platform/tidegate"
	t.Setenv("REGISTRY_USER", account.Username)
	t.Setenv("REGISTRY_PASSWORD", account.Password)
	archive, printed, err := pack(t, append([]string{"-repository=" + repository}, standIns(t, "amd64", "arm64")...)...)
	require.NoError(t, err)

	tag := must(name.NewTag(repository + ":v1.2.3"))
	pushed := must(remote.Index(tag, remote.WithAuth(&account)))
	require.NoError(t, validate.Index(pushed))
	digest := must(pushed.Digest())
	assert.Equal(t, fmt.Sprintf("%s %s\npushed %s@%[2]s\n", archive, digest, tag), printed)
	for _, arch := range []string{"amd64", "arm64"} {
		image := must(remote.Image(tag, remote.WithAuth(&account), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})))
		assert.Equal(t, arch, must(image.ConfigFile()).Architecture)
		files := filesOf(t, image)
		assert.Equal(t, file{mode: 0o755, content: []byte("a program for " + arch)}, files[programPath])
		assert.Equal(t, file{mode: 0o644, content: certificates()}, files[certificatesPath])
	}

	dir := t.TempDir()
	require.NoError(t, exec.CommandContext(t.Context(), "tar", "-xf", archive, "-C", dir).Run())
	assert.FileExists(t, filepath.Join(dir, "oci-layout"))
	stored := must(layout.ImageIndexFromPath(dir))
	require.NoError(t, validate.Index(stored))
	entries := must(stored.IndexManifest()).Manifests
	require.Len(t, entries, 1)
	assert.Equal(t, digest, entries[0].Digest)
	assert.Equal(t, "v1.2.3", entries[0].Annotations["org.opencontainers.image.ref.name"])
}

func TestAPushUsesAStoredLoginAndSaysHowToLogIn(t *testing.T) {
	host := startRegistry(t)
	args := append([]string{"-repository=" + host + "/tidegate"}, standIns(t, "amd64")...)
	archive, _, err := pack(t, args...)
	assert.ErrorContains(t, err, "set REGISTRY_USER and REGISTRY_PASSWORD")
	assert.FileExists(t, archive)

	login := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte(account.Username+":"+account.Password)))
	require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(login), 0o600))
	_, _, err = pack(t, args...)
	assert.NoError(t, err)

	t.Setenv("REGISTRY_USER", account.Username)
	_, _, err = pack(t, args...)
	assert.ErrorContains(t, err, "REGISTRY_PASSWORD is empty")
}

func TestTheSameProgramsGiveTheSameArchive(t *testing.T) {
	first, _, err := pack(t, standIns(t, "amd64", "arm64")...)
	require.NoError(t, err)
	second, _, err := pack(t, standIns(t, "arm64", "amd64")...)
	require.NoError(t, err)
	assert.True(t, slices.Equal(must(os.ReadFile(first)), must(os.ReadFile(second))))
}

func TestTheCertificatesHoldTheRootOfAWS(t *testing.T) {
	pool := x509.NewCertPool()
	require.True(t, pool.AppendCertsFromPEM(certificates()))
	subjects := pool.Subjects() //nolint:staticcheck // It is deprecated only for the system's pool.
	assert.Greater(t, len(subjects), 100)
	assert.True(t, slices.ContainsFunc(subjects, func(subject []byte) bool { return strings.Contains(string(subject), "Amazon Root CA 1") }))
}

func TestBadInputIsNamedAndWritesNothing(t *testing.T) {
	program := standIns(t, "amd64")[0]
	for want, args := range map[string][]string{
		`"v1+build" cannot be an image's tag`: {"-version=v1+build", program},
		"is not a repository":                 {"-repository=127.0.0.1:5000/tidegate:v1", program},
		"give PLATFORMS an entry":             {},
		"not of the form linux/ARCH=FILE":     {strings.Replace(program, "linux", "darwin", 1)},
		"no such file":                        {program + "-missing"},
	} {
		archive, _, err := pack(t, args...)
		assert.ErrorContains(t, err, want)
		assert.NoFileExists(t, archive)
	}
}

func TestAnImageWithNoRepositorySaysThatItWasNotPushed(t *testing.T) {
	_, printed, err := pack(t, standIns(t, "amd64")...)
	require.NoError(t, err)
	assert.Contains(t, printed, "not pushed")
}

func TestMakeRefusesBadInputBeforeItCompiles(t *testing.T) {
	for want, args := range map[string][]string{
		"cannot be an image's tag":    {"image", "VERSION=v1+build"},
		"is not a repository":         {"image", "REPOSITORY=127.0.0.1:5000/tidegate:v1"},
		"VERSION must have no spaces": {"dist", "VERSION=v1 rc"},
	} {
		printed, err := exec.CommandContext(t.Context(), "make", append(args, "--directory=../..", "DIST="+t.TempDir())...).CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(printed), want)
		assert.NotRegexp(t, `compiling|\.tar\.gz`, string(printed))
	}
}

func TestARepositoryNamesItsRegistryAndNoTag(t *testing.T) {
	for _, text := range []string{"tidegate", "team/tidegate", "127.0.0.1:5000", "127.0.0.1:5000/", "127.0.0.1:5000/tidegate:v1", "127.0.0.1:5000/Tidegate", "https://127.0.0.1:5000/tidegate"} {
		_, err := parseRepository(text)
		assert.ErrorContains(t, err, "give REPOSITORY as HOST/NAME", text)
	}
}

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/referee"
)

// socket is where a running lab takes commands. Both ends change to the lab's directory first, as a
// socket's whole path may be only about 100 bytes long.
const socket = "control.sock"

// claim takes a directory for this lab, unless another runs there.
func claim(dir string) (net.Listener, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the lab's directory: %w", err)
	}
	if err := os.Chdir(dir); err != nil {
		return nil, fmt.Errorf("enter the lab's directory: %w", err)
	}
	if conn, err := net.Dial("unix", socket); err == nil {
		conn.Close()
		return nil, fmt.Errorf("a lab is already running in %s", dir)
	}
	_ = os.Remove(socket) // left by a lab that was killed; if it stays, Listen says so
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, fmt.Errorf("listen for commands in %s: %w", dir, err)
	}
	return listener, nil
}

// serve carries out commands until the listener is closed.
func serve(listener net.Listener, l *lab.Lab) {
	mux := http.NewServeMux()
	handle := func(name string, run func(ctx context.Context, args []string) (string, error)) {
		mux.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
			output, err := run(r.Context(), r.URL.Query()["arg"])
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			fmt.Fprintln(w, output)
		})
	}
	handle("drift", func(ctx context.Context, _ []string) (string, error) {
		kind := "asg/"
		if l.Karpenter != nil {
			kind = "nodepool/"
		}
		image, err := l.Drift(ctx)
		return kind + lab.DefaultGroup + " now launches " + image + ", so all its nodes have drifted", err
	})
	handle("fault", func(_ context.Context, args []string) (string, error) { return inject(l, args) })
	handle("referee", func(ctx context.Context, _ []string) (string, error) { return verdict(ctx, l.Referee) })
	_ = (&http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}).Serve(listener)
}

func verdict(ctx context.Context, r *referee.Referee) (string, error) {
	r.Settle(ctx)
	report, err := r.Report(ctx)
	if err != nil {
		return "", err
	}
	leftovers, err := r.Leftovers(ctx)
	if err != nil {
		return "", err
	}
	shown, err := json.MarshalIndent(struct {
		referee.Report
		Leftovers []string `json:"leftovers"`
	}{report, append([]string{}, leftovers...)}, "", "  ")
	return string(shown), err
}

// printVerdict prints the referee's report, and fails if that has a violation.
func printVerdict(ctx context.Context, dir string, out io.Writer) error {
	var answer bytes.Buffer
	if err := call(ctx, dir, "referee", nil, io.MultiWriter(out, &answer)); err != nil {
		return err
	}
	var report referee.Report
	if err := json.Unmarshal(answer.Bytes(), &report); err != nil {
		return fmt.Errorf("read the referee's report: %w", err)
	}
	if count := len(report.Violations); count > 0 {
		return fmt.Errorf("the referee saw %s", text.Count(count, "violation"))
	}
	return nil
}

// call has the lab that runs in dir carry out a command, and copies its answer to out.
func call(ctx context.Context, dir, command string, args []string, out io.Writer) error {
	var conn net.Conn
	err := os.Chdir(dir)
	if err == nil {
		conn, err = net.Dial("unix", socket)
	}
	if err != nil {
		return fmt.Errorf("no lab is running in %s: %w", dir, err)
	}
	defer conn.Close()
	client := http.Client{Timeout: 3 * time.Minute, Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://lab/"+command+"?"+url.Values{"arg": args}.Encode(), nil)
	if err != nil {
		return fmt.Errorf("prepare the command %s: %w", command, err)
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("send %s to the lab: %w", command, err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return fmt.Errorf("read the lab's answer: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		return errors.New(strings.TrimSpace(string(answer)))
	}
	_, err = out.Write(answer)
	return err
}

package karpenter

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tidegate/tidegate/lab/proc"
)

// Program returns the path of the controller among the lab's tools, and whether it has been built.
// The name holds a hash of its module, so that a change there builds it again.
func Program(tools string) (path string, built bool, err error) {
	files, err := os.ReadDir(module(tools))
	if err != nil {
		return "", false, fmt.Errorf("find Karpenter's module: %w", err)
	}
	sum := sha256.New()
	for _, file := range files {
		if ext := filepath.Ext(file.Name()); ext != ".go" && ext != ".mod" {
			continue
		}
		content, err := os.ReadFile(filepath.Join(module(tools), file.Name()))
		if err != nil {
			return "", false, fmt.Errorf("read Karpenter's module: %w", err)
		}
		sum.Write(content)
	}
	path = filepath.Join(tools, fmt.Sprintf("karpenter-%x", sum.Sum(nil)[:4]))
	_, err = os.Stat(path)
	return path, err == nil, nil
}

// Build returns the path of the controller, which it builds on first use. That takes minutes.
func Build(ctx context.Context, tools string) (string, error) {
	path, built, err := Program(tools)
	if built || err != nil {
		return path, err
	}
	// Another lab must not find half a program.
	scratch, err := os.MkdirTemp(tools, ".karpenter-")
	if err != nil {
		return "", fmt.Errorf("build Karpenter: %w", err)
	}
	defer os.RemoveAll(scratch)
	output := filepath.Join(scratch, "karpenter")
	build := exec.CommandContext(ctx, "go", "build", "-o", output, ".")
	build.Dir = module(tools)
	if log, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build Karpenter: %w\n%s", err, log)
	}
	if err := os.Rename(output, path); err != nil {
		return "", fmt.Errorf("install Karpenter: %w", err)
	}
	return path, nil
}

// module returns the controller's source.
func module(tools string) string { return proc.InCheckout(tools, "lab/karpenter/controller") }

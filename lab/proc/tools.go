package proc

import (
	"fmt"
	"os"
	"path/filepath"
)

// FindTools returns the .tools/bin that make tools filled, in dir or the nearest directory above it.
func FindTools(dir string) (string, error) {
	start, err := filepath.Abs(dir)
	if err != nil {
		return "", fmt.Errorf("find the lab's tools: %w", err)
	}
	for dir = start; ; dir = filepath.Dir(dir) {
		tools := filepath.Join(dir, ".tools", "bin")
		if _, err := os.Stat(tools); err == nil {
			return tools, nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("there is no .tools/bin in or above %s: run make tools", start)
		}
	}
}

// InCheckout returns a path within the checkout that holds the tools.
func InCheckout(tools, path string) string { return filepath.Join(tools, "..", "..", path) }

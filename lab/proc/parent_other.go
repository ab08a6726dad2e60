//go:build !linux

package proc

import "syscall"

// dieWithParent has no death signal to set here. The child stays in the lab's process group, so
// that it at least ends with the terminal.
func dieWithParent() *syscall.SysProcAttr { return nil }

//go:build !linux

package devtemporal

import "syscall"

// apart keeps Ctrl-C from the server, which must outlast the worker's last steps.
func apart() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

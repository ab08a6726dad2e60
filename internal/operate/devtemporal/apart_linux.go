package devtemporal

import "syscall"

// apart keeps Ctrl-C from the server, which must outlast the worker's last steps, and ends it if the worker is killed.
func apart() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

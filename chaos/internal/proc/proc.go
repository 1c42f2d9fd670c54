// Package proc runs child processes that cannot outlive their parent. It needs a Unix system.
package proc

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// janitor leads the process group. Its input ends when the parent does, whatever ended it, SIGKILL included.
// It ignores the SIGHUP that an orphaned group with a stopped member receives.
const janitor = `trap '' HUP INT TERM; read -r _; rm -rf "$0"; kill -9 0`

// Group is a set of processes and a scratch directory, all removed by Close or by the parent's death.
type Group struct {
	// Dir is the scratch directory.
	Dir string

	leader   *exec.Cmd
	lifeline io.Closer
}

// NewGroup makes an empty group.
func NewGroup() (*Group, error) {
	dir, err := os.MkdirTemp("", "resicache-chaos-")
	if err != nil {
		return nil, err
	}
	leader := exec.Command("/bin/sh", "-c", janitor, dir)
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := leader.StdinPipe()
	if err == nil {
		err = leader.Start()
	}
	if err != nil {
		_ = os.Remove(dir)
		return nil, fmt.Errorf("start the process group: %w", err)
	}
	return &Group{Dir: dir, leader: leader, lifeline: lifeline}, nil
}

// Process is a member of a Group.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts cmd in the group.
func (g *Group) Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.leader.Process.Pid}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // being killed is the usual end
		close(p.exited)
	}()
	return p, nil
}

// Signal sends sig to every member, and to the processes that they started.
func (g *Group) Signal(sig syscall.Signal) error {
	if err := syscall.Kill(-g.leader.Process.Pid, sig); err != nil || sig != syscall.SIGSTOP {
		return err
	}
	return g.leader.Process.Signal(syscall.SIGCONT) // the janitor must go on watching
}

// Close kills what is left of the group and removes its directory.
func (g *Group) Close() error {
	_ = g.lifeline.Close()
	_ = g.leader.Wait() // it ends by killing itself
	return os.RemoveAll(g.Dir)
}

// Signal sends sig. After SIGKILL it waits until the process is gone.
func (p *Process) Signal(sig syscall.Signal) error {
	err := p.cmd.Process.Signal(sig)
	if sig == syscall.SIGKILL {
		<-p.exited
		return nil
	}
	return err
}

// State says how the process ended, such as "exit status 1". Call it only once Exited is closed.
func (p *Process) State() *os.ProcessState { return p.cmd.ProcessState }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

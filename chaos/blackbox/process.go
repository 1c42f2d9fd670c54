package blackbox

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/resicache/resicache-go/chaos/internal/proc"
)

const (
	// stopTime is how long a process has to end after SIGTERM.
	stopTime = 5 * time.Second
	// maxOutput is how much of the end of a process's output is kept.
	maxOutput = 4 << 10
)

// A process is a shell command with all that it starts, in a process group that cannot outlive the suite.
type process struct {
	*proc.Process
	group *proc.Group
	pipe  *os.File
	tail  tail
	quiet chan struct{} // closed once no process holds the pipe, which is once they have all ended
}

// startProcess passes values in variables only, so that the shell never takes one for code.
func startProcess(command, dir string, variables []string) (*process, error) {
	group, err := proc.NewGroup()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, group.Close())
	}
	defer theirs.Close()
	cmd := exec.Command("/bin/sh", "-c", command)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, theirs, theirs
	cmd.Env = append(cmd.Environ(), variables...)
	p := &process{group: group, pipe: ours, quiet: make(chan struct{})}
	if p.Process, err = group.Start(cmd); err != nil {
		return nil, errors.Join(err, ours.Close(), group.Close())
	}
	go func() {
		defer close(p.quiet)
		_, _ = io.Copy(&p.tail, ours) // it fails only once stop has closed the pipe
	}()
	return p, nil
}

// stop asks the processes to end, and kills those that do not.
func (p *process) stop() error {
	// A signal fails only if none is left to get it.
	_ = p.group.Signal(syscall.SIGTERM)
	_ = p.group.Signal(syscall.SIGCONT)
	deadline := time.Now().Add(stopTime)
	within(p.Exited(), time.Until(deadline))
	within(p.quiet, time.Until(deadline))
	_ = p.group.Signal(syscall.SIGKILL)
	_ = p.Signal(syscall.SIGKILL) // in case it has left the group
	err := errors.Join(p.pipe.Close(), p.group.Close())
	<-p.quiet
	return err
}

// output is for the end of a message.
func (p *process) output() string {
	within(p.quiet, time.Second) // the last lines of one that has ended may still be in the pipe
	text := strings.TrimSpace(p.tail.String())
	if text == "" {
		return "; it printed nothing"
	}
	return "; its output ends with:\n  | " + strings.ReplaceAll(text, "\n", "\n  | ")
}

func within(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

// A tail keeps the last maxOutput bytes that were written to it.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-maxOutput):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.ToValidUTF8(string(t.kept), "?")
}

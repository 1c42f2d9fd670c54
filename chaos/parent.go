package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/resicache/resicache-go/chaos/internal/proc"
)

// A child is an instance in a process of its own, seen from the parent as a Cache. The origin and the
// recorder stay here, so one counter stamps the whole history.
type child struct {
	group   *proc.Group
	process *proc.Process
	calls   *rpc.Client
	service *parentService
}

// spawn opens an instance in a child process.
func (t *trial) spawn() *instance {
	if t.subject.isService() {
		in := t.open()
		if in.service.Signal == nil {
			t.notApplicable("it stops a process, and the subject has no Service.Signal")
		}
		return in
	}
	if isChild() {
		t.must(errors.New("a child process ran the suite: call chaos.ServeChild before chaos.Run"))
	}
	in, env := t.newInstance(false)
	group, err := proc.NewGroup()
	t.must(err)
	in.child = &child{group: group, service: &parentService{in: in}}
	in.cache = in.child

	var stderr bytes.Buffer
	t.must(in.child.start(t, &stderr))
	t.must(in.call(in.ctx, func(ctx context.Context) error {
		_, err := ask(ctx, in.child.calls, message{
			Verb: "open", List: env.Options.Addrs, Value: env.Options.MasterName, TTL: env.TTL,
			TwoPrimaries: env.TwoPrimaries, NextRelease: env.NextRelease, ReplicaLag: env.ReplicaLag,
		})
		if err != nil {
			_ = in.child.process.Signal(syscall.SIGKILL) // then stderr is complete
			return fmt.Errorf("open the subject in a child process: %w\n%.2000s", err, &stderr)
		}
		return nil
	}))
	return in
}

func (c *child) start(t *trial, stderr *bytes.Buffer) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(binary, t.opts.childArgs...)
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+t.subject.Name), stderr
	var ours [2]duplex
	for i := range ours {
		theirIn, ourOut, errIn := os.Pipe()
		ourIn, theirOut, errOut := os.Pipe()
		if err := errors.Join(errIn, errOut); err != nil {
			return err
		}
		defer duplex{theirIn, theirOut}.Close()
		ours[i], cmd.ExtraFiles = duplex{ourIn, ourOut}, append(cmd.ExtraFiles, theirIn, theirOut)
	}
	c.calls = rpc.NewClient(ours[0])
	t.start(func() { serve(c.service, ours[1]) })
	c.process, err = c.group.Start(cmd)
	return err
}

func (c *child) discard() {
	if c.process != nil {
		_ = c.process.Signal(syscall.SIGKILL)
	}
	if c.calls != nil {
		_ = c.calls.Close()
	}
	_ = c.group.Close()
}

func (in *instance) signal(sig syscall.Signal) error {
	if in.service != nil {
		return in.service.Signal(sig)
	}
	return in.child.process.Signal(sig)
}

// kill ends the instance's process with SIGKILL.
func (in *instance) kill() {
	in.t.must(in.signal(syscall.SIGKILL))
	in.t.fault(fmt.Sprintf("SIGKILL of instance %d", in.id))()
	in.closed = true
}

// freeze stops the instance's process with SIGSTOP.
func (in *instance) freeze() (thaw func()) {
	in.t.must(in.signal(syscall.SIGSTOP))
	healed := in.t.fault(fmt.Sprintf("SIGSTOP of instance %d", in.id))
	return func() {
		healed()
		in.t.must(in.signal(syscall.SIGCONT))
	}
}

func (c *child) Get(ctx context.Context, key string, _ Loader) (string, error) {
	reply, err := ask(ctx, c.calls, message{Verb: "get", Key: key})
	return reply.Value, err
}

func (c *child) Invalidate(ctx context.Context, key string) error {
	_, err := ask(ctx, c.calls, message{Verb: "invalidate", Key: key})
	return err
}

func (c *child) Update(ctx context.Context, key string, commit func(context.Context) error) error {
	_, err := ask(ctx, c.calls, message{Verb: "update", Key: key, Commit: c.service.register(commit)})
	return err
}

func (c *child) Close() error {
	_, err := ask(c.service.in.ctx, c.calls, message{Verb: "close"})
	return err
}

type parentService struct {
	in      *instance
	mu      sync.Mutex
	commits []func(context.Context) error
}

func (s *parentService) register(commit func(context.Context) error) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commits = append(s.commits, commit)
	return int64(len(s.commits) - 1)
}

// Do answers one callback of the child.
func (s *parentService) Do(request message, reply *message) error {
	var err error
	switch ctx := s.in.t.ctx; request.Verb {
	case "load":
		if request.OnReplica {
			ctx = OnReplica(ctx)
		}
		reply.Value, err = s.in.load(ctx, request.Key)
	case "keys":
		reply.List, err = s.in.t.origin.keys(ctx)
	case "route":
		reply.Value, err = s.in.proxy.Listen(request.Key)
	case "commit":
		s.mu.Lock()
		commit := s.commits[request.Commit]
		s.mu.Unlock()
		err = commit(ctx)
	}
	reply.Error = errorText(err)
	return nil
}

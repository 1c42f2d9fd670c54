package bloomguard

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
)

type keys = iter.Seq2[string, error]

// builder is one call of RebuildBloom.
type builder struct {
	call    *replay.Call[error]
	cancel  context.CancelFunc
	wasOver bool // before this step
	token   string

	scanning atomic.Bool
	found    chan bool // whether its scan finds the key

	sent   *sim.Command
	fenced bool
	late   map[string]*sim.Command // by script
}

func (b *builder) onCommand(c *sim.Command) {
	if c.Name == "bloom_begin" {
		b.token = c.Args(0)[0]
	}
	if b.fenced { // the code discards a filter that is no longer its own, which does nothing
		c.Run()
		c.Answer()
		return
	}
	b.sent = c
}

func (b *builder) scan(ctx context.Context) keys {
	return func(yield func(string, error) bool) {
		b.scanning.Store(true)
		defer b.scanning.Store(false)
		select {
		case found := <-b.found:
			if found {
				yield(key, nil)
			}
		case <-ctx.Done():
		}
	}
}

// builder starts a build on first use.
func (d *driver) builder(name string) *builder {
	if b := d.builders[name]; b != nil {
		return b
	}
	b := &builder{found: make(chan bool), late: map[string]*sim.Command{}}
	d.builders[name] = b
	_, cache := d.instance(name, b.scan)
	ctx, cancel := context.WithCancel(d.ctx)
	b.cancel = cancel
	b.call = replay.Go(func() error { return cache.RebuildBloom(ctx) })
	d.net.Pass(0)
	return b
}

func (d *driver) build(step replay.Step) error {
	b := d.builder(step.Who)
	switch step.Action {
	case "BloomBegin", "BloomMerge", "BloomFinish", "BloomDiscard":
		script := "bloom_" + strings.ToLower(strings.TrimPrefix(step.Action, "Bloom"))
		awaited := b.sent != nil && b.sent.Name == script
		if step.What == "late" || d.setup.Directed() && !awaited {
			return b.land(script)
		}
		if !awaited {
			return replay.ErrRefused
		}
		b.fenced = slices.Equal(b.sent.Run().Texts, []string{"F"})
		b.take().Answer()
	case "Scan":
		if !b.scanning.Load() {
			return replay.ErrRefused
		}
		b.found <- d.exists
	case "Resend":
		if b.sent == nil {
			return replay.ErrRefused
		}
		b.late[b.sent.Name] = b.sent.Copy()
		b.take().Break()
	case "BuildFails":
		if b.sent == nil {
			b.cancel()
		} else {
			b.take().Fail()
		}
	default:
		return errors.ErrUnsupported
	}
	return nil
}

func (b *builder) take() *sim.Command {
	c := b.sent
	b.sent = nil
	return c
}

func (b *builder) land(script string) error {
	if b.late[script] == nil {
		return replay.ErrRefused
	}
	b.late[script].Run()
	delete(b.late, script)
	return nil
}

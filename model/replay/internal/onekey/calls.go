package onekey

import (
	"context"
	"errors"
	"slices"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/resicache"
)

// visit is a loader or a write that is running.
type visit struct {
	ctx     context.Context
	who     string
	named   bool
	writing bool
	row     string
	left    chan error
}

func (v *visit) read(version int) *visit {
	v.row = sim.Row(version)
	return v
}

func (v *visit) leave(err error) { v.left <- err }

func errorOf(kind string) error {
	if kind == "notfound" {
		return resicache.ErrNotFound
	}
	return errOrigin
}

func (r *run) visit(ctx context.Context, who string, writing bool) (string, error) {
	v := &visit{ctx: ctx, who: who, writing: writing, named: writing, left: make(chan error)}
	r.mu.Lock()
	r.visits = append(r.visits, v)
	if !writing {
		r.loads++
	}
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.visits = slices.DeleteFunc(r.visits, func(other *visit) bool { return other == v })
	}()
	select {
	case err := <-v.left:
		return v.row, err
	case <-ctx.Done():
		return "", ctx.Err()
	case <-r.ctx.Done():
		return "", r.ctx.Err()
	}
}

func (r *run) visitOf(who string) *visit {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, v := range r.visits {
		if v.who == who {
			return v
		}
	}
	return nil
}

func (r *run) visitFacts() (facts []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, v := range r.visits {
		r.name(v)
		switch {
		case v.who == writer || r.instances[r.home(v.who)].Crashed():
		case v.writing:
			facts = append(facts, "writing "+v.who)
		case v.row == "":
			facts = append(facts, "loading "+v.who)
		default:
			facts = append(facts, "loaded "+v.who+row(v.row))
		}
	}
	return facts
}

// name gives a new loader its flight's name. Of callers that go on together
// without a lease, any one may lend its loader.
func (r *run) name(v *visit) {
	for _, who := range []string{v.who, "a1", "a2", "a3", "b1", "b2"} {
		taken := slices.ContainsFunc(r.visits, func(other *visit) bool { return other.named && other.who == who })
		if !v.named && !taken && r.home(who) == r.home(v.who) && r.now.Expects("loading "+who) {
			v.who, v.named = who, true
		}
	}
}

func (r *run) begin(who, role string) {
	parent := r.ctx
	if who == "nested" {
		parent = r.visitOf("a1").ctx
	}
	ctx, cancel := context.WithCancel(parent)
	r.cancels[who] = cancel
	cache, current := r.caches[r.instance(who)], sim.Row(r.origin)
	r.mu.Lock()
	r.calling[who] = true
	r.mu.Unlock()
	r.running.Go(func() {
		result := r.call(ctx, cache, who, role, current)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calling[who] = false
		r.returned = append(r.returned, who, result)
	})
}

func (r *run) call(ctx context.Context, cache *resicache.Cache[string, string], who, role, current string) (result string) {
	load := func(ctx context.Context, _ string) (string, error) { return r.visit(ctx, who, false) }
	var err error
	switch result = " ok"; role {
	case "refresh":
		_, err = cache.Refresh(ctx, key, load)
	case "set":
		err = cache.Set(ctx, key, current)
	case "update":
		err = cache.Update(ctx, key, func(ctx context.Context) error { _, err := r.visit(ctx, who, true); return err })
	case "invalidate":
		err = cache.Invalidate(ctx, key)
	case "clear":
		err = cache.Clear(ctx)
	default:
		result, err = cache.Get(ctx, key, load)
		result = row(result)
	}
	if errors.Is(err, context.Canceled) {
		return " cancelled"
	} else if err != nil {
		return " error"
	}
	return result
}

// write is a step of SingleFlight's writer, whose commands run as they come.
func (r *run) write(action string) {
	switch action {
	case "Mark":
		r.begin(writer, "update")
	case "Commit":
		r.origin++
	case "Unmark":
		r.visitOf(writer).leave(nil)
	default:
		r.begin(writer, "invalidate")
	}
}

func (r *run) isCalling(who string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calling[who]
}

func (r *run) callFacts() (facts []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	alive := func(who string) bool { return !r.instances[r.home(who)].Crashed() }
	for who, calling := range r.calling {
		if calling && who != writer && alive(who) {
			facts = append(facts, "calling "+who)
		}
	}
	for pair := range slices.Chunk(r.returned, 2) {
		if who, result := pair[0], pair[1]; alive(who) && (who != writer || result != " ok") {
			facts = append(facts, "returned "+who+result)
		}
	}
	r.returned = nil
	return facts
}

package resicache

import (
	"context"
	"errors"
	"slices"
)

var errPanicked = errors.New("resicache: the call panicked")

type (
	observers []Observer
	tokens    []context.Context // each observer's scope token
)

func harmless(hook func()) {
	defer func() { _ = recover() }()
	hook()
}

func (all observers) start(ctx context.Context, hook func(Observer, context.Context) context.Context) (context.Context, tokens) {
	tokens := make(tokens, len(all))
	for i, o := range all {
		harmless(func() {
			if scope := hook(o, ctx); scope != nil {
				ctx = scope
			}
		})
		tokens[i] = ctx
	}
	return ctx, tokens
}

func (all observers) end(tokens tokens, hook func(Observer, context.Context)) {
	for i, o := range slices.Backward(all) {
		harmless(func() { hook(o, tokens[i]) })
	}
}

func (all observers) chainStart(ctx context.Context, chain Chain) (context.Context, tokens) {
	return all.start(ctx, func(o Observer, ctx context.Context) context.Context { return o.ChainStart(ctx, chain) })
}

func (all observers) chainEnd(tokens tokens, chain Chain, outcomes []Outcome, err error) {
	all.end(tokens, func(o Observer, scope context.Context) { o.ChainEnd(scope, chain, outcomes, err) })
}

func (all observers) nodeStart(ctx context.Context, node Node) (context.Context, tokens) {
	return all.start(ctx, func(o Observer, ctx context.Context) context.Context { return o.NodeStart(ctx, node) })
}

func (all observers) nodeEnd(tokens tokens, node Node, result NodeResult) {
	all.end(tokens, func(o Observer, scope context.Context) { o.NodeEnd(scope, node, result) })
}

func (all observers) notice(notice Notice) {
	for _, o := range all {
		harmless(func() { o.Notice(notice) })
	}
}

// observe runs a call that is not a read as one chain.
func (s *Store) observe(ctx context.Context, chain Chain, run func(context.Context) error) error {
	observers := s.observers
	if observers == nil {
		return run(ctx)
	}
	err := errPanicked
	ctx, tokens := observers.chainStart(ctx, chain)
	defer func() { observers.chainEnd(tokens, chain, nil, err) }()
	err = run(ctx)
	return err
}

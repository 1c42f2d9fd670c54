package resicache

import (
	"context"
)

// Observer watches a store. Its methods are called concurrently, and must not
// block. A panic in one changes nothing. Embed [NopObserver] for the hooks that you do not need.
//
// A start returns its scope token: the context that it was given, or one derived
// from it by adding values. The matching end always follows, with that token.
// What runs in between, loaders included, runs in that context. A flight goes on
// without the caller that began it, so a node may end after its chain has.
type Observer interface {
	ChainStart(ctx context.Context, chain Chain) (scope context.Context)
	// ChainEnd has the outcome of each key of a read. err is never ErrNotFound for one.
	ChainEnd(scope context.Context, chain Chain, outcomes []Outcome, err error)
	NodeStart(ctx context.Context, node Node) (scope context.Context)
	NodeEnd(scope context.Context, node Node, result NodeResult)
	Notice(notice Notice)
}

// NopObserver has hooks that do nothing. Embed it, and implement only those that you want.
type NopObserver struct{}

// ChainStart implements [Observer].
func (NopObserver) ChainStart(ctx context.Context, _ Chain) context.Context { return ctx }

// ChainEnd implements [Observer].
func (NopObserver) ChainEnd(context.Context, Chain, []Outcome, error) {}

// NodeStart implements [Observer].
func (NopObserver) NodeStart(ctx context.Context, _ Node) context.Context { return ctx }

// NodeEnd implements [Observer].
func (NopObserver) NodeEnd(context.Context, Node, NodeResult) {}

// Notice implements [Observer].
func (NopObserver) Notice(Notice) {}

// Op is a kind of call.
type Op string

// The calls that observers see. OpReload and OpBuildBloom also run in the background.
const (
	OpGet        Op = "get"
	OpGetMany    Op = "get_many"
	OpPeek       Op = "peek"
	OpSet        Op = "set"
	OpRefresh    Op = "refresh"
	OpUpdate     Op = "update"
	OpCommit     Op = "commit"
	OpInvalidate Op = "invalidate"
	OpClear      Op = "clear"
	OpReload     Op = "reload"
	OpBuildBloom Op = "build_bloom"
)

// Chain is one call, whether or not it meets a handler.
type Chain struct {
	Cache string // empty for a call of the store
	Op    Op
	Keys  int
}

// Node is one handler's turn in a chain. The built-in ones are named bloom,
// single_flight, early_expiration, load, ttl, not_found and store.
type Node struct {
	Cache string
	Op    Op
	Name  string
	Order int
	Keys  int
}

// NodeResult is how a handler answered.
type NodeResult struct {
	// Verdicts counts the keys by [Verdict].
	Verdicts [Terminate + 1]int
	// Failed counts the keys whose load or write-back has failed.
	Failed int
	// Fenced counts those whose fill was refused. The store node sees each fill once.
	Fenced int
	// Followed has the values of the scope in which another call began a flight that this one joined, or is nil.
	Followed context.Context
}

// Notice is a change in the store's state.
type Notice struct {
	Kind  NoticeKind
	Cache string // if it concerns one
	Err   error  // the cause, if any
}

// NoticeKind names a change.
type NoticeKind string

// The changes that observers are told of.
const (
	BreakerOpened         NoticeKind = "breaker_opened"
	BreakerClosed         NoticeKind = "breaker_closed"
	PrimaryChanged        NoticeKind = "primary_changed"
	CachingStopped        NoticeKind = "caching_stopped" // on a server that answers; Err says what to change
	CachingResumed        NoticeKind = "caching_resumed"
	InvalidationPostponed NoticeKind = "invalidation_postponed"
	CacheBypassed         NoticeKind = "cache_bypassed" // until a Clear lands
)

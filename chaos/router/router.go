// Package router is a proxy that spreads keys over several Redis servers and looks like one, as Envoy's does.
//
// It sends a script to the server of its first key, wherever its other keys belong, and splits MGET, DEL,
// UNLINK, EXISTS and TOUCH by key. It speaks RESP2 alone, and refuses logins, transactions and subscriptions.
// It listens on loopback and connects only to loopback.
package router

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Options configure a Router.
type Options struct {
	// Servers holds the loopback addresses, as "127.0.0.1:port", that share the keys.
	Servers []string
	// HashTags places a key that has a "{tag}" by its tag alone, as a Cluster does.
	HashTags bool
	// ForwardKeyless sends commands without a key, such as INFO, SCAN and SCRIPT, to the first server.
	// By default they are refused.
	ForwardKeyless bool
}

// Stats count what a Router has done.
type Stats struct {
	Forwarded []int // commands, for each server
	Split     int   // commands whose keys went to several servers
	Misrouted int   // scripts that ran on a server to which one of their keys does not belong
}

// A Router accepts clients until it is closed. It is safe for concurrent use.
type Router struct {
	opts     Options
	listener net.Listener
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu    sync.Mutex
	stats Stats
}

// Start starts a Router on a free port.
func Start(opts Options) (*Router, error) {
	if len(opts.Servers) == 0 {
		return nil, errors.New("router: Options.Servers is empty")
	}
	for _, addr := range opts.Servers {
		if parsed, err := netip.ParseAddrPort(addr); err != nil || !parsed.Addr().IsLoopback() {
			return nil, fmt.Errorf("router: server %q is not a loopback address with a port", addr)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("router: %w", err)
	}
	opts.Servers = slices.Clone(opts.Servers)
	r := &Router{opts: opts, listener: listener, stats: Stats{Forwarded: make([]int, len(opts.Servers))}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.running.Go(r.accept)
	return r, nil
}

// Addr returns the address for a plain client.
func (r *Router) Addr() string { return r.listener.Addr().String() }

// ServerOf returns the index in Options.Servers of the server to which key belongs.
func (r *Router) ServerOf(key string) int { return r.serverOf([]byte(key)) }

// Stats returns the counts so far.
func (r *Router) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.stats
	stats.Forwarded = slices.Clone(stats.Forwarded)
	return stats
}

// Close closes every connection, and waits for the router's goroutines.
func (r *Router) Close() error {
	r.cancel()
	err := r.listener.Close()
	r.running.Wait()
	return err
}

func (r *Router) accept() {
	for r.ctx.Err() == nil {
		client, err := r.listener.Accept()
		if err != nil { // closed, or out of descriptors for now
			time.Sleep(10 * time.Millisecond)
			continue
		}
		r.running.Go(func() { r.serve(client) })
	}
}

func (r *Router) count(change func(*Stats)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.stats)
}

func (r *Router) serverOf(key []byte) int {
	if r.opts.HashTags {
		key = hashTag(key)
	}
	sum := sha256.Sum256(key)
	return int(binary.BigEndian.Uint32(sum[:]) % uint32(len(r.opts.Servers)))
}

// hashTag returns the tag of key, or key if it has none.
func hashTag(key []byte) []byte {
	_, rest, _ := bytes.Cut(key, []byte("{"))
	tag, _, closed := bytes.Cut(rest, []byte("}"))
	if !closed || len(tag) == 0 {
		return key
	}
	return tag
}

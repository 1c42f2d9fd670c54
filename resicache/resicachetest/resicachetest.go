// Package resicachetest gives tests and development builds a [resicache.Store]
// that needs no Redis. The store is the real one, on a fake server in the
// process, so entries expire, and tags, marks and local tiers work.
//
// Nothing here opens a socket. A store that is made inside a testing/synctest
// bubble goes by the bubble's clock, so a test can skip to the end of a TTL.
//
// The package does not import package testing.
package resicachetest

import "github.com/resicache/resicache-go/resicache"

// TB is the part of testing.TB that this package needs.
type TB interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// NewStore makes a store on a server of its own. Both are closed when the test ends.
func NewStore(t TB, options resicache.StoreOptions) *resicache.Store {
	t.Helper()
	return NewServer(t).NewStore(t, options)
}

// NewServer starts an empty server, which is closed when the test ends.
func NewServer(t TB) *Server {
	server := Start()
	t.Cleanup(server.Close)
	return server
}

// NewStore makes a store on the server, as one more instance of a service would.
// It is closed when the test ends, and an error of [resicache.Store.Close] fails the test.
// The default Timeout is 30 s, so that a slow machine does not look like an outage.
func (s *Server) NewStore(t TB, options resicache.StoreOptions) *resicache.Store {
	t.Helper()
	store, err := s.newStore(options)
	if err != nil {
		t.Fatalf("resicachetest: %v", err)
		return nil
	}
	t.Cleanup(func() {
		if err := store.Close(); err != nil {
			t.Errorf("resicachetest: closing the store: %v", err)
		}
	})
	return store
}

// Open is [NewStore] for a program that runs without Redis, as in development.
// No other process sees the entries. stop closes the store and its server.
func Open(options resicache.StoreOptions) (store *resicache.Store, stop func() error, err error) {
	server := Start()
	store, err = server.newStore(options)
	if err != nil {
		server.Close()
		return nil, nil, err
	}
	stop = func() error {
		defer server.Close()
		return store.Close()
	}
	return store, stop, nil
}

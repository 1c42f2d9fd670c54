// Package instance is an application that uses ResiCache as a test tells it to,
// over net/rpc. It is compiled against today's code and against each release,
// so it may use only the API of the oldest, and no other package of this module.
package instance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

// Patience bounds every wait, and is the life of leases and marks. No passing test waits it out.
const Patience = 30 * time.Second

// Config describes an instance.
type Config struct {
	Addr      string
	LocalTier bool
	MarkTTL   time.Duration // default Patience
	Bloom     bool
	BloomKeys []string // what a build finds in the origin; with none, a build fails
}

// Instance is one store with its caches. Its exported methods are the remote calls.
type Instance struct {
	client *redis.Client
	store  *resicache.Store
	caches map[string]cache

	life         context.Context
	end          context.CancelFunc
	held, resume chan struct{}
}

// Pipes joins two one-way streams into a connection.
type Pipes struct {
	io.ReadCloser
	io.Writer
}

// Serve runs an instance until conn ends.
func Serve(conn io.ReadWriteCloser) error {
	in := &Instance{held: make(chan struct{}, 1), resume: make(chan struct{}, 1)}
	in.life, in.end = context.WithCancel(context.Background())
	defer in.end()
	server := rpc.NewServer()
	if err := server.Register(in); err != nil {
		return err
	}
	server.ServeConn(conn)
	return nil
}

// Open makes the store and its caches. It is the first call.
func (in *Instance) Open(config Config, _ *struct{}) (err error) {
	options := resicache.StoreOptions{Timeout: Patience, LeaseTTL: Patience, MarkTTL: Patience}
	if config.MarkTTL != 0 {
		options.MarkTTL = config.MarkTTL
	}
	in.client = redis.NewClient(&redis.Options{Addr: config.Addr, ReadTimeout: Patience})
	in.store, err = resicache.NewStore(in.client, options)
	if err != nil {
		return err
	}
	in.caches, err = openCaches(in.store, config)
	return err
}

// Close ends the calls that are running, and then the store.
func (in *Instance) Close(_ struct{}, _ *struct{}) error {
	in.end()
	if in.store == nil {
		return nil
	}
	return errors.Join(in.store.Close(), in.client.Close())
}

// Do makes one call of a cache.
func (in *Instance) Do(call Call, reply *Reply) (err error) {
	c, found := in.caches[call.Cache]
	if !found {
		return fmt.Errorf("no cache is named %q", call.Cache)
	}
	ctx, cancel := context.WithTimeout(in.life, Patience)
	defer cancel()
	*reply, err = c.do(ctx, call, func() error { return in.visitOrigin(ctx, call) })
	return err
}

// visitOrigin is the body of every loader and write.
func (in *Instance) visitOrigin(ctx context.Context, call Call) error {
	if call.Fail {
		return errors.New("the origin is down")
	}
	if !call.Hold {
		return nil
	}
	in.held <- struct{}{}
	select {
	case <-in.resume:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// AwaitHold returns once a call with [Call.Hold] is inside its loader or write.
func (in *Instance) AwaitHold(_ struct{}, _ *struct{}) error {
	select {
	case <-in.held:
		return nil
	case <-time.After(Patience):
		return errors.New("no call reached the origin")
	}
}

// Resume lets the held call go on.
func (in *Instance) Resume(_ struct{}, _ *struct{}) error {
	in.resume <- struct{}{}
	return nil
}

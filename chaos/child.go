package chaos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

// childVariable names the subject that a child process is to serve.
const childVariable = "RESICACHE_CHAOS_CHILD"

func isChild() bool { return os.Getenv(childVariable) != "" }

// ServeChild returns at once, unless the suite started this process to be an instance of one of the
// subjects, which it can kill or stop. Then it never returns.
func ServeChild(subjects ...Subject) {
	for _, subject := range subjects {
		if isChild() && subject.Name == os.Getenv(childVariable) {
			calls, callbacks := duplexAt(3), duplexAt(5)
			serve(&childService{subject: subject, parent: rpc.NewClient(callbacks)}, calls)
			os.Exit(0)
		}
	}
}

// A duplex is two pipes. A child has one for calls, and one for callbacks to the origin.
type duplex struct{ in, out *os.File }

func duplexAt(fd uintptr) duplex { return duplex{os.NewFile(fd, "in"), os.NewFile(fd+1, "out")} }

func (d duplex) Read(p []byte) (int, error)  { return d.in.Read(p) }
func (d duplex) Write(p []byte) (int, error) { return d.out.Write(p) }
func (d duplex) Close() error                { return errors.Join(d.in.Close(), d.out.Close()) }

// message is the request and the reply of every call between parent and child. As an alias of an unnamed
// type it suits net/rpc without being exported.
type message = struct {
	Verb   string
	Key    string
	Value  string
	List   []string
	Commit int64 // names the parent's commit function
	TTL    time.Duration
	Error  string

	TwoPrimaries bool
	NextRelease  bool
	ReplicaLag   time.Duration
	OnReplica    bool
	At           time.Time // when the readers' hits were back
	Loads        int64     // by the readers so far
}

func serve(service any, conn duplex) {
	server := rpc.NewServer()
	if err := server.RegisterName("peer", service); err != nil {
		panic(err) // the services' methods are fixed
	}
	server.ServeConn(conn)
}

// crossing lists the errors that keep their identity between the processes.
var crossing = []error{ErrNotFound, errPanicked, errPanicNow}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	for _, known := range crossing {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	return err.Error()
}

func ask(ctx context.Context, peer *rpc.Client, request message) (message, error) {
	var reply message
	select {
	case call := <-peer.Go("peer.Do", request, &reply, nil).Done:
		if call.Error != nil || reply.Error == "" {
			return reply, call.Error
		}
	case <-ctx.Done():
		return message{}, ctx.Err()
	}
	for _, known := range crossing {
		if reply.Error == known.Error() {
			return reply, known
		}
	}
	return reply, errors.New(reply.Error)
}

// errPanicNow, from the origin, makes a child's loader panic.
var errPanicNow = errors.New("the loader panics, as the scenario asked")

type childService struct {
	subject Subject
	parent  *rpc.Client
	cache   Cache
	readers readers
}

// Do runs one call of the parent.
func (s *childService) Do(request message, reply *message) error {
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	reply.Error = errorText(contain(func() (err error) {
		switch request.Verb {
		case "open":
			return s.open(request)
		case "get":
			reply.Value, err = s.cache.Get(ctx, request.Key, s.load)
			return err
		case "invalidate":
			return s.cache.Invalidate(ctx, request.Key)
		case "update":
			return updateThrough(ctx, s.cache, request.Key, func(ctx context.Context) error {
				_, err := ask(ctx, s.parent, message{Verb: "commit", Commit: request.Commit})
				return err
			})
		case "start readers":
			s.readers.start(s.cache, request.List, request.Value)
			return nil
		case "await hits":
			reply.At = s.readers.awaitHits()
			reply.Loads = s.readers.loads.Load()
			return nil
		case "close":
			s.readers.stopped.Store(true)
			return s.cache.Close()
		}
		return fmt.Errorf("unknown call %q", request.Verb)
	}))
	return nil
}

func (s *childService) open(request message) (err error) {
	options := &redis.UniversalOptions{Addrs: request.List, MasterName: request.Value, Dialer: s.dial}
	s.cache, err = s.subject.Open(context.Background(), Env{
		Redis: redis.NewUniversalClient(options), Options: options, TTL: request.TTL, TwoPrimaries: request.TwoPrimaries,
		ReplicaLag: request.ReplicaLag, NextRelease: request.NextRelease,
		Keys: func(ctx context.Context) ([]string, error) {
			reply, err := ask(ctx, s.parent, message{Verb: "keys"})
			return reply.List, err
		},
	})
	return err
}

// dial connects through the proxy, which lives in the parent.
func (s *childService) dial(ctx context.Context, network, upstream string) (net.Conn, error) {
	reply, err := ask(ctx, s.parent, message{Verb: "route", Key: upstream})
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, network, reply.Value)
}

func (s *childService) load(ctx context.Context, key string) (string, error) {
	reply, err := ask(ctx, s.parent, message{Verb: "load", Key: key, OnReplica: onReplica(ctx)})
	if errors.Is(err, errPanicNow) {
		panic(err)
	}
	return reply.Value, err
}

package link

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxSilence is how long a subscription or a primary that is pinged may say nothing before it counts as dead.
const maxSilence = 4 * Beat

var errNotSubscribed = errors.New("resicache: not subscribed yet")

// Listener takes a channel's messages. Neither function may block.
type Listener struct {
	Message func(payload string)
	Broken  func() // optional: messages may have been lost
}

type subscription struct {
	mu        sync.Mutex
	hangUp    context.CancelFunc // ends the latest connection
	listeners map[string]Listener
	confirmed map[string]bool
	broken    error
}

func (s *subscription) initSubscription() {
	s.hangUp = func() {}
	s.listeners = map[string]Listener{}
	s.confirmed = map[string]bool{}
	s.broken = errNotSubscribed
}

// Listen adds a channel to the store's one subscription.
func (s *subscription) Listen(channel string, listener Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[channel] = listener
	s.hangUp()
}

// Listening returns nil if the server has confirmed the channel and still answers pings.
func (s *subscription) Listening(channel string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.confirmed[channel] {
		return nil
	}
	return s.broken
}

// Resubscribe replaces the connection.
func (s *subscription) Resubscribe() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hangUp()
}

// listen keeps one connection subscribed until the link is closed.
func (l *Link) listen() {
	for l.ctx.Err() == nil {
		ctx, hangUp := context.WithCancel(l.ctx)
		listeners := l.beginConnection(hangUp)
		err := l.receive(ctx, listeners)
		hangUp()
		pause := Beat
		switch {
		case err == nil:
			err = errNotSubscribed
			pause = 0
		case redis.IsPermissionError(err):
			err = fmt.Errorf("resicache: the ACL denies pub/sub: allow &%s:* and +subscribe +publish", l.Namespace)
			pause = maxSilence
		default:
			err = unavailable(err)
		}
		l.setBroken(err)
		for _, listener := range listeners {
			if listener.Broken != nil {
				listener.Broken()
			}
		}
		Sleep(l.ctx, pause)
	}
}

// beginConnection returns the listeners of a new connection. One that comes later ends it.
func (s *subscription) beginConnection(hangUp context.CancelFunc) map[string]Listener {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hangUp = hangUp
	return maps.Clone(s.listeners)
}

func (s *subscription) setBroken(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.confirmed)
	s.broken = err
}

func (s *subscription) confirm(channel string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirmed[channel] = true
}

// receive runs one connection until it fails, or is no longer wanted. go-redis
// would reconnect in silence, and never waits for the answer to its own pings.
func (l *Link) receive(ctx context.Context, listeners map[string]Listener) error {
	// The roster counts the listeners of its own primary, so listen there.
	home, err := l.route(l.ctx, l.Home)
	if err != nil {
		return err
	}
	view, err := withTimeout(background, l, home.current)
	if err != nil {
		return err
	}
	var channels []string
	for channel := range listeners {
		channels = append(channels, view.channels+channel)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pubsub := home.rdb.Subscribe(ctx)
	l.running.Go(func() {
		defer pubsub.Close()
		defer cancel()
		l.ping(ctx, pubsub, home)
	})

	err = pubsub.Subscribe(ctx, channels...)
	for err == nil {
		var message any
		message, err = pubsub.ReceiveTimeout(ctx, maxSilence)
		switch message := message.(type) {
		case *redis.Subscription:
			l.confirm(strings.TrimPrefix(message.Channel, view.channels))
		case *redis.Message:
			if listener, ok := listeners[strings.TrimPrefix(message.Channel, view.channels)]; ok {
				listener.Message(message.Payload)
			}
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// ping returns when the connection is no longer wanted, or the roster's slot has left its primary.
func (l *Link) ping(ctx context.Context, pubsub *redis.PubSub, home *shard) {
	for {
		select {
		case <-time.After(Beat):
			if now, err := l.route(ctx, l.Home); err == nil && now != home {
				return
			}
			_ = pubsub.Ping(ctx) // a failure shows as silence
		case <-ctx.Done():
			return
		}
	}
}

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

// silence is how long a subscription or a primary that is pinged may say nothing before it counts as dead.
const silence = 4 * Beat

var errNotSubscribed = errors.New("resicache: not subscribed yet")

// Listener takes a channel's messages. Neither function may block.
type Listener struct {
	Message func(payload string)
	Broken  func() // optional: messages may have been lost
}

type subscription struct {
	changed chan struct{}

	mu        sync.Mutex
	listeners map[string]Listener
	confirmed map[string]bool
	broken    error
}

func (s *subscription) initSubscription() {
	s.changed = make(chan struct{}, 1)
	s.listeners, s.confirmed, s.broken = map[string]Listener{}, map[string]bool{}, errNotSubscribed
}

// Listen adds a channel to the store's one subscription.
func (s *subscription) Listen(channel string, listener Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[channel] = listener
	s.Resubscribe()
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
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (l *Link) listen() {
	for l.ctx.Err() == nil {
		l.mu.Lock()
		select {
		case <-l.changed:
		default:
		}
		listeners := maps.Clone(l.listeners)
		l.mu.Unlock()

		err := l.receive(listeners)
		pause := Beat
		switch {
		case err == nil:
			err, pause = errNotSubscribed, 0
		case redis.IsPermissionError(err):
			err, pause = fmt.Errorf("resicache: the ACL denies pub/sub: allow &%s:* and +subscribe +publish", l.Namespace), silence
		default:
			err = unavailable(err)
		}
		l.mu.Lock()
		clear(l.confirmed)
		l.broken = err
		l.mu.Unlock()
		for _, listener := range listeners {
			if listener.Broken != nil {
				listener.Broken()
			}
		}
		Sleep(l.ctx, pause)
	}
}

// receive runs one connection until it fails, or is no longer wanted. go-redis
// would reconnect in silence, and never waits for the answer to its own pings.
func (l *Link) receive(listeners map[string]Listener) error {
	// The roster counts the listeners of its own primary, so listen there.
	home, err := l.route(l.ctx, l.Home)
	if err != nil {
		return err
	}
	view, err := bounded(background, l, home.current)
	if err != nil {
		return err
	}
	var channels []string
	for channel := range listeners {
		channels = append(channels, view.channels+channel)
	}
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	pubsub := home.rdb.Subscribe(ctx)
	l.running.Go(func() {
		defer pubsub.Close()
		defer cancel()
		for {
			select {
			case <-time.After(Beat):
				_ = pubsub.Ping(ctx) // a failure shows as silence
			case <-l.changed:
				return
			case <-ctx.Done():
				return
			}
		}
	})

	for err = pubsub.Subscribe(ctx, channels...); err == nil; {
		var message any
		message, err = pubsub.ReceiveTimeout(ctx, silence)
		switch message := message.(type) {
		case *redis.Subscription:
			l.mu.Lock()
			l.confirmed[strings.TrimPrefix(message.Channel, view.channels)] = true
			l.mu.Unlock()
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

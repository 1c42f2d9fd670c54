package recipe

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/resicache/resicache-go/chaos"
)

// LogicalExpiry keeps the deadline inside the value. A read past it returns the old value at once, and the
// winner of a lock rebuilds it in the background. A missing key is loaded as in Mutex.
func LogicalExpiry() chaos.Subject {
	return subject("logical-expiry", "Readers of a hot key never wait for the origin, at the price of stale values while it is rebuilt.",
		func(b base) chaos.Cache {
			ttl := b.ttl
			b.ttl = 0 // Redis keeps the key for ever
			return &logicalExpiry{mutex: mutex{b}, ttl: ttl}
		})
}

type logicalExpiry struct {
	mutex
	ttl      time.Duration
	rebuilds sync.WaitGroup
}

type envelope struct {
	Value   string
	Expires time.Time
}

func (l *logicalExpiry) Get(ctx context.Context, key string, load chaos.Loader) (string, error) {
	wrap := func(ctx context.Context, key string) (string, error) {
		value, err := load(ctx, key)
		if err != nil {
			return "", err
		}
		text, err := json.Marshal(envelope{value, time.Now().Add(l.ttl)})
		return string(text), err
	}
	text, err := l.mutex.Get(ctx, key, wrap)
	if err != nil {
		return "", err
	}
	var entry envelope
	if err := json.Unmarshal([]byte(text), &entry); err != nil {
		return "", err
	}
	if time.Now().After(entry.Expires) {
		if unlock, _ := l.lock(ctx, key); unlock != nil { // otherwise a later read tries
			l.rebuilds.Go(func() {
				defer unlock()
				_, _ = l.loadAndSet(context.WithoutCancel(ctx), key, wrap) // likewise
			})
		}
	}
	return entry.Value, nil
}

func (l *logicalExpiry) Close() error {
	l.rebuilds.Wait()
	return nil
}

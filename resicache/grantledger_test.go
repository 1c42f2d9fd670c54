package resicache_test

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// grantLedger notes what a store sends about its grants, and when.
type grantLedger struct {
	began time.Time

	mu   sync.Mutex
	byID map[string][]string
}

// ledger needs a stepped store to see renewals, and the releases that nobody waits for.
func (n *node) ledger() *grantLedger {
	l := &grantLedger{began: time.Now(), byID: map[string][]string{}}
	n.tap.intercept(func(cmds []redis.Cmder, send func() error) error {
		for _, cmd := range cmds {
			if cmd.Name() == "evalsha" { // an EVAL is the same script again
				l.note(commandName(cmd), cmd.Args())
			}
		}
		return send()
	})
	return l
}

func (l *grantLedger) note(script string, args []any) {
	if !slices.Contains([]string{"acquire", "renew", "fill", "release"}, script) {
		return
	}
	const firstKey, sharedArgs = 3, 4
	keys := args[firstKey:][:args[firstKey-1].(int)]
	own := args[firstKey+len(keys)+sharedArgs:]
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, key := range keys {
		arg := func(n int) string { return *own[i*len(own)/len(keys)+n].(*string) }
		line := fmt.Sprint(time.Since(l.began), " ", script)
		switch script {
		case "acquire":
			line += " " + arg(2) + " " + arg(1) // its mode and life
		case "renew", "release":
			line += " " + arg(1) // the life, or what becomes of a value
		}
		if script == "release" && arg(2) != "" {
			line += inVain
		}
		l.byID[key.(string)] = append(l.byID[key.(string)], line)
	}
}

func (l *grantLedger) of(key string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.byID[id(key)])
}

// evictKeys lets the cases of a test share a store, which costs far more than a case.
func (w *world) evictKeys(keys ...string) {
	for _, key := range keys {
		w.evict(id(key))
	}
}

// entriesOnly is a store that sends nothing but what its entries need.
var entriesOnly = storeOptions{NoLocalTiers: true, NoBloomGuards: true}

// leasing is such a store, on which a call that misses so many keys gets exactly this lease.
func leasing(lease time.Duration, keys int) storeOptions {
	o := entriesOnly
	o.LeaseTTL = lease - time.Duration(keys)*100*time.Microsecond
	return o
}

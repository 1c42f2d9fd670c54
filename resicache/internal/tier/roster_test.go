package tier

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	first, second = "primary10000000000000001", "primary10000000000000002"
	self, writerA = "selfSSSSSSS", "writerAAAAA"
)

// listed returns a member with a long lease, on a closed link: it hears only what a test tells it.
func listed(tb testing.TB) (*Roster, *Copies[string, string]) {
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	l, err := link.New(rdb, link.Config{Namespace: "rc", Timeout: time.Minute})
	if err == nil {
		err = l.Close()
	}
	if err != nil || rdb.Close() != nil {
		tb.Fatal(err)
	}
	r := New(l, self)
	copies := newCopies(tb, r, "c")
	r.onListed(at(first, 7), lasting(time.Hour), 0)
	return r, copies
}

func at(incarnation string, sequence uint64) wire.Position {
	return wire.Position{Incarnation: incarnation, Sequence: sequence}
}

func lasting(d time.Duration) Moment { return Moment{d, time.Duration(time.Now().UnixNano()) + d} }

// keysOf takes no ids for the whole cache.
func keysOf(cache string, ids ...string) (keys []wire.Key) {
	space := wire.NewSpace("rc", cache)
	for _, id := range ids {
		keys = append(keys, wire.Key{Space: space, ID: id})
	}
	if keys == nil {
		return []wire.Key{{Space: space}}
	}
	return keys
}

func newCopies(tb testing.TB, r *Roster, cache string) *Copies[string, string] {
	copies, err := NewCopies[string](r, Config[string]{Cache: cache, MaxEntries: 100_000, Flat: true})
	if err != nil {
		tb.Fatal(err)
	}
	return copies
}

func (c *Copies[K, V]) serves(s Snapshot) bool { return c.valid(s, nil, c.roster.Now()) }

func message(incarnation string, sequence int, sender, rest string) string {
	return fmt.Sprintf("%s%016d%s%s", incarnation, sequence, sender, rest)
}

func TestWhatVoidsACopy(t *testing.T) {
	announce := func(incarnation string, sequence int, cache string, keys ...string) func(*Roster) {
		return func(r *Roster) {
			r.onAnnounce(message(incarnation, sequence, writerA, string(wire.NewChanged(keysOf(cache, keys...)))))
		}
	}
	for name, c := range map[string]struct {
		event  func(*Roster)
		served bool
	}{
		"another key":           {announce(first, 8, "c", "other"), true},
		"another cache":         {announce(first, 8, "other"), true},
		"a renewed lease":       {func(r *Roster) { r.onListed(at(first, 7), lasting(2*time.Hour), 0) }, true},
		"its key":               {announce(first, 8, "c", "other", "k"), false},
		"its cache":             {announce(first, 8, "c"), false},
		"a gap":                 {announce(first, 9, "c", "other"), false},
		"a step back":           {announce(first, 7, "c", "other"), false},
		"a new incarnation":     {announce(second, 8, "c", "other"), false},
		"one by heartbeat":      {func(r *Roster) { r.onListed(at(second, 7), lasting(time.Hour), 0) }, false},
		"a broken subscription": {(*Roster).Void, false},
		"its own change":        {func(r *Roster) { r.Forget(keysOf("c", "k")) }, false},
		"a lease that lapsed and was renewed": {func(r *Roster) {
			r.onListed(at(first, 7), lasting(0), 0)
			r.onListed(at(first, 7), lasting(time.Hour), 0)
		}, false},
	} {
		r, copies := listed(t)
		snapshot := copies.Snapshot("k")
		c.event(r)
		if copies.serves(snapshot) != c.served {
			t.Errorf("after %s, served is %v", name, !c.served)
		}
	}
}

func TestLeaseIsExtendedOnlyOnceItsAnnouncementsAreApplied(t *testing.T) {
	r, copies := listed(t)
	snapshot := copies.Snapshot("k")
	r.onListed(at(first, 9), lasting(2*time.Hour), 0)
	for sequence := 8; sequence <= 9; sequence++ {
		if copies.valid(snapshot, nil, lasting(time.Hour)) {
			t.Fatalf("extended before announcement %d", sequence)
		}
		r.onAnnounce(message(first, sequence, writerA, ""))
	}
	if !copies.valid(snapshot, nil, lasting(time.Hour)) {
		t.Fatal("not extended")
	}
}

// While a machine is suspended, its wall clock runs on and its monotonic clock does not.
func TestLeaseDoesNotOutliveASuspension(t *testing.T) {
	r, copies := listed(t)
	snapshot := copies.Snapshot("k")
	slept := *r.lease.Load()
	slept.until.wall -= 2 * time.Hour
	r.lease.Store(&slept)
	if copies.serves(snapshot) {
		t.Fatal("a copy is served on waking")
	}
	r.onListed(at(first, 7), lasting(time.Hour), 0)
	if copies.serves(snapshot) {
		t.Fatal("a copy from before the sleep is served under the next lease")
	}
}

func TestNoCopyIsKeptInTheFirstLease(t *testing.T) {
	r, copies := listed(t)
	r.onListed(at(second, 0), lasting(time.Hour), time.Minute)
	if copies.valid(copies.Snapshot("k"), nil, lasting(2*time.Minute)) || r.Serving() == nil {
		t.Fatal("a lookup begun in the first lease may be kept")
	}
}

func TestLateAcknowledgementDoesNotUndoANewerOne(t *testing.T) {
	r, _ := listed(t)
	r.onAcknowledge(message(first, 9, writerA, ""))
	r.onAcknowledge(message(first, 8, writerA, ""))
	if got := r.acks[writerA].at; got != at(first, 9) {
		t.Fatalf("got %v", got)
	}
}

func TestMalformedMessageChangesNothing(t *testing.T) {
	r, copies := listed(t)
	snapshot := copies.Snapshot("k")
	for _, text := range []string{"", "short", first + "not a number...." + writerA} {
		r.onAnnounce(text)
		r.onOwnChannel(text)
	}
	if r.applied != at(first, 7) || len(r.acks) > 0 || !copies.serves(snapshot) {
		t.Fatal("a malformed message was applied")
	}
}

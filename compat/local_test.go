package compat

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/compat/internal/instance"
	"github.com/resicache/resicache-go/resicache"
)

const (
	rosterKey   = "rc:{#}:roster"
	ackChannels = "rc:{#}:0:acks:*"
	twinToken   = "twin-member"
)

func writesReachTheLocalTier(t *testing.T, s stage) { expectWritesReachTheTier(t, s, writes...) }

// Set is left out: the first release names no identity then, so what it stores is a miss to later ones.
func writesReachTheLocalTierWithoutInfo(t *testing.T, s stage) {
	ok(t, s.redis.Do(t.Context(), "ACL", "SETUSER", "default", "-info").Err())
	expectWritesReachTheTier(t, s, resicache.OpUpdate, resicache.OpInvalidate, resicache.OpClear)
}

func expectWritesReachTheTier(t *testing.T, s stage, writes ...resicache.Op) {
	reader := s.startFirst(t, instance.Config{LocalTier: true})
	writer := s.startSecond(t, instance.Config{})
	for _, op := range writes {
		key := string(op)
		reader.fill(t, key, "old")
		removeTwin := listTwin(t, s.redis)
		eventually(t, "the reader serves a local copy", func() bool { return reader.peek(t, key).Local })
		expectWriteSeen(t, writer, reader, op, key)
		removeTwin()
	}
}

// listTwin shows without a stopwatch that a write was acknowledged, and did not
// wait out a lease. It lists a twin of the roster's one member, whose lease
// outlasts the test, and repeats each of the member's acknowledgements in the
// twin's name. So a write returns only if its writer understands them.
func listTwin(t *testing.T, rdb *redis.Client) (remove func()) {
	member := awaitMember(t, rdb)
	acks := rdb.PSubscribe(t.Context(), ackChannels)
	var repeating sync.WaitGroup
	stop := func() {
		_ = acks.Close() // the cleanup is a second call
		repeating.Wait()
	}
	t.Cleanup(stop)
	_, err := acks.ReceiveTimeout(t.Context(), instance.Patience)
	ok(t, err)
	repeating.Go(func() {
		for ack := range acks.Channel() {
			if strings.Contains(ack.Payload, member) {
				// If this fails, so does the write.
				rdb.Publish(t.Context(), ack.Channel, strings.Replace(ack.Payload, member, twinToken, 1))
			}
		}
	})

	now := time.Now()
	listing := fmt.Sprint(now.UnixMilli(), now.Add(10*instance.Patience).UnixMilli())
	ok(t, rdb.HSet(t.Context(), rosterKey, "@"+twinToken, listing).Err())
	return func() {
		stop()
		removed, err := rdb.HDel(t.Context(), rosterKey, "@"+twinToken).Result()
		ok(t, err)
		if removed == 0 {
			t.Fatal("the twin was dropped from the roster, so the write may not have waited for it")
		}
	}
}

// awaitMember returns the token of the roster's one member.
func awaitMember(t *testing.T, rdb *redis.Client) (token string) {
	eventually(t, "the reader is on the roster", func() bool {
		fields, err := rdb.HKeys(t.Context(), rosterKey).Result()
		ok(t, err)
		for _, field := range fields {
			if strings.HasPrefix(field, "@") {
				token = field[1:]
			}
		}
		return token != ""
	})
	return token
}

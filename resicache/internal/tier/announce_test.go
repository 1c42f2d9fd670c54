package tier

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestEveryAnnouncementButTheNextVoidsAllCopiesWhoeverSentItAndWhateverItHolds(t *testing.T) {
	const applied = 7
	positions := []wire.Position{at(second, 0), at(second, applied+1), at("primary2"+first[8:], applied+1), at(first, 0)}
	for _, ahead := range []int{-1, 0, 1, 2, 3, 1<<8 + 1, 1<<16 + 1, 1<<32 + 1} {
		positions = append(positions, at(first, uint64(applied+ahead)))
	}
	onScriptedNetwork(t, func(n network, redis *scripted) {
		r := n.writer(self)
		copies := newCopies(n, r, "c")
		synctest.Wait()
		for _, position := range positions {
			for _, writer := range []string{self, writerA, "-----------"} {
				for _, keys := range [][]wire.Key{nil, keysOf("c", "other"), keysOf("no copies"), keysOf("c", "k")} {
					for _, offered := range []bool{false, true} {
						r.skipTo(at(first, applied))
						r.onListed(at(first, applied), lasting(time.Hour), 0)
						if offered {
							r.onListed(at(first, applied+2), lasting(2*time.Hour), 0)
						}
						keep(copies, "k")
						keep(copies, "bystander")
						changed := string(wire.NewChanged(keys))
						r.onAnnounce(message(position.Incarnation, int(position.Sequence), writer, changed))

						what := fmt.Sprintf("after %v by %s of %x, with an offer: %v: ", position, writer, changed, offered)
						inOrder := position == at(first, applied+1)
						voidsKey := writer != self && keys != nil && keys[0].ID == "k"
						expect.Same(n, what+"its key is served", served(copies, "k"), inOrder && !voidsKey)
						expect.Same(n, what+"another key is served", served(copies, "bystander"), inOrder)
						expect.Same(n, what+"it has a lease", r.Serving() == nil, inOrder)
						expect.Same(n, what+"the offer stands", r.offer != nil, inOrder && offered)
						expect.Same(n, what+"applied", r.applied, position)
						var acks []string
						if writer != self && keys != nil {
							acks = []string{callOf(lua.Acknowledge, writer, message(position.Incarnation, int(position.Sequence), self, ""))}
						}
						expect.Same(n, what+"sent", redis.takeSent(), acks)
					}
				}
			}
		}
	})
}

// Redis may have listed it all the same, and then writers wait for it.
func TestAMemberWithoutALeaseStillAcknowledges(t *testing.T) {
	onScriptedNetwork(t, func(n network, redis *scripted) {
		r := n.writer(self)
		for sequence, event := range []func(){func() {}, r.Void, r.Resign, r.leave} {
			event()
			r.onAnnounce(message(first, sequence, writerA, "12345678"))
			expect.Same(n, "sent", redis.takeSent(), []string{callOf(lua.Acknowledge, writerA, message(first, sequence, self, ""))})
		}
	})
}

func TestAWriterVoidsAndAnnouncesAllItsKeysAtOnceHoweverTheCallEnds(t *testing.T) {
	onScriptedNetwork(t, func(n network, redis *scripted) {
		r := n.writer(self)
		copies := newCopies(n, r, "c")
		synctest.Wait()
		r.onListed(at(first, 7), lasting(time.Hour), 0)
		for _, size := range []int{1, 2, 3, 129, 1024, 1025} {
			var ids []string
			for i := range size {
				ids = append(ids, fmt.Sprint(i))
			}
			keys, some := keysOf("c", ids...), []string{ids[0], ids[size/2], ids[size-1]}
			for _, end := range []string{"a reply", "a refusal", "its caller leaving"} {
				what := fmt.Sprint(size, " keys and ", end)
				for _, id := range some {
					keep(copies, id)
				}
				ctx, leave := context.WithCancel(n.Context())
				result := make(chan error, 1)
				go func() { result <- r.Announce(ctx, keys) }()
				expect.Same(n, what+": sent", redis.takeSent(), []string{callOf(lua.Announce, "", self, string(wire.NewChanged(keys)))})
				for _, id := range some {
					expect.Same(n, what+": served", served(copies, id), false)
				}
				if end == "its caller leaving" {
					leave()
					synctest.Wait()
					expect.Same(n, what+": it has returned", len(result), 1)
				}
				if end == "a refusal" {
					redis.answer(refusal)
				} else {
					redis.answer(first + " 8 0")
				}
				expect.Same(n, what+": it succeeds", <-result == nil, end == "a reply")
				leave()
			}
		}
	})
}

func TestAWriterWaitsForOneDeafMemberAmongManyThatHaveAcknowledged(t *testing.T) {
	const members = 300
	onScriptedNetwork(t, func(n network, redis *scripted) {
		r := n.writer(self)
		for sequence, deaf := range []int{0, members / 2, members - 1} {
			fields := []string{first, fmt.Sprint(sequence), "0"}
			for i := range members {
				id := fmt.Sprintf("member%05d", i)
				fields = append(fields, id, "700")
				if i != deaf {
					r.onOwnChannel(message(first, sequence, id, ""))
				}
			}
			redis.answer(strings.Join(fields, " "))
			expect.Same(n, fmt.Sprint("the wait for member ", deaf), n.announce(r), 700*ms)
		}
	})
}

// peer is a member as a writer sees it, in times since the first announcement.
type peer struct {
	id       string
	leaseEnd time.Duration
	acks     []time.Duration // of each announcement, in any order
}

// freesAt is when a writer need not wait for it any more. An acknowledgement covers those before it.
func (p peer) freesAt(announcement int) time.Duration {
	at := p.leaseEnd
	for _, ack := range p.acks[announcement:] {
		at = min(at, ack)
	}
	return at
}

func TestWritersReturnAsSoonAsNoMemberCanServeAnOldCopyAndNoSooner(t *testing.T) {
	onScriptedNetwork(t, func(n network, redis *scripted) {
		r := n.writer(self)
		var seed uint64
		for _, event := range []func(){
			func() {},
			func() { newCopies(n, r, "c") },
			r.Resign, // writes go on during Close
			func() { n.breakSubscription(r, true) },
		} {
			event()
			for range 40 {
				seed++
				overlapWrites(n, redis, r, seed)
			}
		}
	})
}

// overlapWrites has three announcements wait for the same members, on a roster of its own.
func overlapWrites(n network, redis *scripted, r *Roster, seed uint64) {
	const writes, apart, trip = 3, 100 * ms, 40 * ms
	dice := rand.New(rand.NewPCG(seed, 0))
	incarnation := fmt.Sprintf("%024d", seed)
	base := pick(dice, 1, 1<<16-1, 1<<32-1)
	var running sync.WaitGroup
	defer running.Wait()

	peers := make([]peer, pick(dice, 0, 1, 1, 2, 2, 3, 3, 5, 20))
	for i := range peers {
		p := peer{id: fmt.Sprintf("member%05d", i), leaseEnd: time.Duration(300+dice.IntN(700)) * ms}
		for w := range writes {
			ack := time.Duration(w)*apart + pick(dice, trip/2, time.Duration(dice.IntN(1200))*ms, 1200*ms)
			p.acks = append(p.acks, ack)
			running.Go(func() {
				time.Sleep(ack)
				r.onOwnChannel(message(incarnation, base+w, p.id, ""))
			})
		}
		peers[i] = p
	}
	ownPlace := dice.IntN(len(peers) + 1)

	began := time.Now()
	for w := range writes {
		time.Sleep(time.Duration(w)*apart - time.Since(began))
		answered := time.Since(began) + trip
		unsettled := pick(dice, 0, 0, 0, ms, 400*ms, Lease)
		fields := []string{incarnation, fmt.Sprint(base + w), fmt.Sprint(unsettled.Milliseconds())}
		end := answered + unsettled
		for i, p := range peers {
			if i == ownPlace {
				fields = append(fields, self, "1000")
			}
			fields = append(fields, p.id, fmt.Sprint((p.leaseEnd - answered).Milliseconds()))
			end = max(end, p.freesAt(w))
		}
		// It never coincides with another event, all of which are at whole milliseconds.
		leaves := answered + pick(dice, time.Hour, time.Duration(dice.IntN(1000))*ms) + ms/2
		ctx, cancel := context.WithDeadline(n.Context(), began.Add(leaves))
		reason := pick(dice, context.DeadlineExceeded, context.Canceled)
		if errors.Is(reason, context.Canceled) {
			leaves -= ms / 4
			time.AfterFunc(leaves-time.Since(began), cancel)
		}
		var failure error
		if leaves < end {
			end, failure = leaves, reason
		}
		running.Go(func() {
			defer cancel()
			what := fmt.Sprint("seed ", seed, ", write ", w)
			expect.Same(n, what+": its error", r.Announce(ctx, keysOf("c", "k")), failure)
			expect.Same(n, what+": its end", time.Since(began), end)
		})
		time.Sleep(trip)
		expect.Same(n, "announcements", len(redis.takeSent()), 1)
		redis.answer(strings.Join(fields, " "))
	}

	// Nothing that the writers' own store learns meanwhile cuts their wait short.
	pick(dice, func() {}, r.Void, r.link.Resubscribe)()
	redis.answer(pick(dice, refusal, incarnation+" 0 1000 0", first+" 0 0 0"))
	r.heartbeat()
	redis.takeSent()
	time.Sleep(Lease)
}

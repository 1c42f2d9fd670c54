package tier

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestAStoreFollowsTheProtocolThroughAnyHistory(t *testing.T) {
	expect.Long(t)
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onScriptedNetwork(t, func(n network, redis *scripted) {
				h := &history{network: n, redis: redis, dice: rand.New(rand.NewPCG(seed, 0))}
				failsOver := seed < 2 // only a few, since such a primary is probed with a script
				if failsOver {
					h.clustered, h.switchTime = seed > 0, Lease/2
					h.promote()
				}
				h.r = h.writer(self)
				for step := range 80 {
					if failsOver && step%30 == 29 {
						h.failOver()
					}
					h.step()
				}
				h.leave()
			})
		})
	}
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

// history takes a store through random events, and keeps the state that they should leave it in.
type history struct {
	network
	redis     *scripted
	dice      *rand.Rand
	r         *Roster
	copies    *Copies[string, string] // nil until it joins
	primaries int
	rosters   int

	deaf, listed, resigned bool
	broke                  bool // its subscription, since the last heartbeat was sent
	failed                 bool // its last heartbeat
	hasCopy                bool
	known                  string
	applied                wire.Position
	offer                  *offer
	from, stayOffUntil     time.Duration
	until, idleUntil       Moment
}

func (h *history) now() Moment { return Moment{h.r.link.Now(), time.Duration(time.Now().UnixNano())} }

func (h *history) step() {
	switch roll := h.dice.IntN(40); {
	case roll < 18:
		h.heartbeat()
	case roll < 24:
		h.write()
	default:
		h.event()
	}
	h.check()
}

// event is what can also happen while a heartbeat is under way.
func (h *history) event() {
	switch roll := h.dice.IntN(100); {
	case roll == 0:
		h.Log("it resigns")
		h.r.Resign()
		h.resigned = true
		h.void()
	case roll < 10 || (roll < 40 && h.deaf):
		h.resubscribe(roll < 6)
	case roll < 15 || (roll < 40 && h.copies == nil):
		h.Log("it gets a cache")
		h.copies = newCopies(h, h.r, "c")
		h.hasCopy = false
	case roll < 50 || (roll < 80 && h.offer != nil):
		h.hear()
	default:
		time.Sleep(pick(h.dice, ms, 50*ms, link.Beat, 700*ms, Lease-margin))
	}
}

func (h *history) promote() {
	h.Log("a new primary")
	h.primaries++
	h.server.SetInfo(fmt.Sprintf("role:master master_replid:%08d second_repl_offset:42", h.primaries))
}

// failOver returns once the store has noticed.
func (h *history) failOver() {
	h.promote()
	time.Sleep(link.Beat)
	h.void()
	h.check()
}

func (h *history) resubscribe(inVain bool) {
	h.Log("its subscription breaks, and stays down: ", inVain)
	h.deaf, h.broke = inVain, true
	h.breakSubscription(h.r, inVain)
	h.void()
}

func (h *history) newIncarnation() string {
	h.rosters++
	return fmt.Sprintf("%024d", h.rosters)
}

// hear delivers an announcement that needs no acknowledgement.
func (h *history) hear() {
	position := h.applied.Next()
	switch roll := h.dice.IntN(8); {
	case roll == 0 || position.Incarnation == "":
		position = at(h.newIncarnation(), 0)
	case roll == 1:
		position = position.Next()
	}
	h.Log("it hears of ", position)
	h.r.onAnnounce(message(position.Incarnation, int(position.Sequence), pick(h.dice, self, writerA), ""))
	if position != h.applied.Next() {
		h.void()
	}
	h.applied = position
	h.takeOffer()
}

func (h *history) void() {
	h.hasCopy = false
	h.offer = nil
	h.from, h.until = 0, Moment{}
}

func (h *history) takeOffer() {
	if h.offer == nil || h.offer.sequence > h.applied.Sequence {
		return
	}
	h.hasCopy = h.hasCopy && h.now().before(h.until)
	h.from, h.until = h.offer.from, h.offer.until
	h.offer = nil
}

func (h *history) primary() *link.View { return h.r.link.Do(h.Context(), wire.Call{Key: "any"}).View }

func (h *history) heartbeat() {
	sent, primary := h.now(), h.primary()
	if h.offer != nil {
		h.applied.Sequence = h.offer.sequence
		h.stayOffUntil = sent.Monotonic + Lease
		h.void()
	}
	member := ""
	if h.copies != nil && !h.resigned && !h.deaf && sent.Monotonic >= h.stayOffUntil {
		member = self
		h.listed = true
	}
	h.broke = false
	h.Log("a heartbeat at ", sent.Monotonic)
	go h.r.heartbeat()
	expect.Same(h, "sent", h.redis.takeSent(), []string{callOf(lua.Heartbeat, h.known, member)})
	h.check()

	position := h.applied
	for range pick(h.dice, 0, 0, 1, 2) {
		h.event()
		h.check()
	}
	h.failed = h.dice.IntN(5) == 0
	if h.failed {
		h.Log("it fails")
		h.redis.answer(pick(h.dice, refusal, "nonsense"))
		return
	}
	position.Sequence += pick[uint64](h.dice, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2)
	if position.Incarnation == "" || h.dice.IntN(10) == 0 {
		position.Incarnation = h.newIncarnation()
	}
	busyFor := pick(h.dice, 0, ms, Lease)
	listedFor := pick(h.dice, 0, Lease/2, Lease-ms, Lease, Lease, time.Hour, time.Hour)
	reply := fmt.Sprintf("%s %d %d %d", position.Incarnation, position.Sequence, busyFor/ms, listedFor/ms)
	h.Log("its reply: ", reply)
	h.redis.answer(reply)

	until := sent.add(950 * ms)
	h.known = position.Incarnation
	if busyFor == 0 && primary.PrimaryFor(sent.Monotonic) >= Lease {
		h.known, h.idleUntil = "", until
	}
	if h.clustered && primary.YoungFor(sent.Monotonic-Lease) > 0 {
		h.void()
	}
	if member != "" && !h.resigned && !h.broke {
		h.offered(position, until, listedFor)
	}
}

func (h *history) offered(position wire.Position, until Moment, listedFor time.Duration) {
	if position.Incarnation != h.applied.Incarnation {
		h.void()
		h.applied = position
	}
	h.offer = &offer{sequence: position.Sequence, until: until}
	if listedFor < Lease {
		h.offer.from = h.now().Monotonic + Lease - listedFor
	}
	h.takeOffer()
}

// write changes nothing but the copy of its key, whatever Redis replies.
func (h *history) write() {
	keys := keysOf("c", pick(h.dice, "k", "other"))
	began, primary := h.now(), h.primary()
	h.Log("a write at ", began.Monotonic)
	h.r.Forget(keys)
	h.hasCopy = h.hasCopy && keys[0].ID != "k"
	result := make(chan error, 1)
	go func() { result <- h.r.Announce(h.Context(), keys) }()

	var calls []string
	if !began.before(h.idleUntil) {
		calls = []string{callOf(lua.Announce, h.known, self, string(wire.NewChanged(keys)))}
	}
	expect.Same(h, "sent", h.redis.takeSent(), calls)
	h.stopIfFailed()
	var fails bool
	var wait time.Duration
	switch {
	case calls == nil:
	case h.dice.IntN(4) == 0:
		fails = true
		h.redis.answer(pick(h.dice, refusal, "nonsense"))
	default:
		unsettled, left := pick(h.dice, 0, 0, 0, 300*ms), pick(h.dice, 0, 0, ms, 600*ms)
		reply := fmt.Sprintf("%s %d %d", cmp.Or(h.applied.Incarnation, first), h.applied.Sequence+1, unsettled/ms)
		if left > 0 {
			reply += fmt.Sprintf(" deafMemberX %d", left/ms)
		}
		wait = max(Lease-primary.PrimaryFor(began.Monotonic), unsettled, left)
		h.redis.answer(reply)
	}
	expect.Same(h, "it fails", <-result != nil, fails)
	expect.Same(h, "its wait", h.now().Monotonic-began.Monotonic, wait)
}

func (h *history) leave() {
	var calls []string
	if h.listed {
		calls = []string{callOf(lua.Leave, self)}
	}
	h.redis.answer("U")
	h.r.leave()
	expect.Same(h, "sent at its end", h.redis.takeSent(), calls)
	h.listed, h.resigned = false, true
	h.void()
	h.check()
}

// check also makes a new copy if it can, for the next event to void or to spare.
func (h *history) check() {
	expect.Same(h, "sent", h.redis.takeSent(), nil)
	lease := h.r.lease.Load()
	expect.Same(h, "the start of its lease", lease.from, h.from)
	expect.Same(h, "the end of its lease", lease.until, h.until)
	expect.Same(h, "until when the roster is idle", *h.r.idleUntil.Load(), h.idleUntil)
	expect.Same(h, "it has to leave", h.r.listed, h.listed)
	expect.Same(h, "what it has applied", h.r.applied, h.applied)

	leased := h.now().before(h.until)
	keeps := leased && h.now().Monotonic >= h.from
	off := h.copies != nil && !keeps
	err := h.r.Serving()
	expect.Same(h, "its tier is off", err != nil, off)
	expect.Same(h, "nothing is to blame for that", errors.Is(err, errNoLease), off && !h.deaf && !h.failed)
	if h.copies != nil {
		expect.Same(h, "served", served(h.copies, "k"), h.hasCopy && leased)
		keep(h.copies, "k")
		h.hasCopy = h.hasCopy || keeps
	}
	h.stopIfFailed()
}

func (h *history) stopIfFailed() {
	if h.Failed() {
		h.FailNow()
	}
}

// Writes that are still running need the heartbeats, and a member needs them most after a failure.
func TestHeartbeatsKeepTheirPaceAfterFailuresAndAResignation(t *testing.T) {
	onScriptedNetwork(t, func(n network, redis *scripted) {
		r := n.writer(self)
		newCopies(n, r, "c")
		synctest.Wait()
		go r.Run(n.Context())
		beats := func(member string) {
			for _, reply := range []string{refusal, refusal, "nonsense", first + " 0 0 0", first + " 0 0 0"} {
				expect.Same(n, "sent", redis.takeSent(), []string{callOf(lua.Heartbeat, "", member)})
				redis.answer(reply)
				time.Sleep(link.Beat - 1)
				expect.Same(n, "sent too early", redis.takeSent(), nil)
				time.Sleep(time.Nanosecond)
			}
		}
		beats(self)
		synctest.Wait()
		for range 3 { // none of them blocks
			r.Resign()
		}
		expect.Same(n, "sent before the heartbeat is answered", redis.takeSent(), []string{callOf(lua.Heartbeat, "", self)})
		redis.answer(refusal)
		expect.Same(n, "sent after it", redis.takeSent(), []string{callOf(lua.Leave, self)})
		redis.answer(refusal)
		beats("")
	})
}

// Announcements still arrive in that time, and their writers wait for the acknowledgements.
func TestALeaveEndsWithItsOwnMessageAndAcknowledgesUntilThen(t *testing.T) {
	onScriptedNetwork(t, func(n network, redis *scripted) {
		r := n.writer(self)
		r.listed = true
		left := make(chan struct{}, 1)
		go func() {
			r.leave()
			left <- struct{}{}
		}()
		expect.Same(n, "sent", redis.takeSent(), []string{callOf(lua.Leave, self)})
		redis.answer("S")
		time.Sleep(Lease - 1)
		r.onOwnChannel(message(first, 1, writerA, ""))
		r.onOwnChannel("nonsense")
		r.onAnnounce(message(first, 1, writerA, "12345678"))
		expect.Same(n, "sent", redis.takeSent(), []string{callOf(lua.Acknowledge, writerA, message(first, 1, self, ""))})
		expect.Same(n, "it has left before its message", len(left), 0)
		r.onOwnChannel(wire.Left)
		synctest.Wait()
		expect.Same(n, "it has left after its message", len(left), 1)
	})
}

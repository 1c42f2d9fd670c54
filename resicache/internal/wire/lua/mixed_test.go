package lua_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// A call of many operations must do what its rules do one by one, whatever the
// order of its keys, however often one comes, and whoever's operations share it.

// shuffled returns each index below n several times, in a random order.
func shuffled(random *rand.Rand, n, times int) []int {
	order := random.Perm(n * times)
	for i := range order {
		order[i] %= n
	}
	return order
}

func TestAMixedCallOnEntriesActsAsItsOperationsOneByOne(t *testing.T) {
	s := newStill(t)
	for script, rules := range map[*lua.Script][]rule{
		lua.Acquire:    append(acquireRules(alice), acquireRules(bob)...),
		lua.Fill:       fillRules,
		lua.Renew:      append([]rule{renewRule(bobsGrant, leaseLife)}, renewRules...),
		lua.Release:    append(releaseRules(alice), releaseRules(bob)...),
		lua.Shorten:    shortenRules,
		lua.Invalidate: {invalidateRule},
		lua.Mark:       {markRule(alice, 500, ""), markRule(bob, 150, ""), markRule(bob, 950, ""), markRule(inDoubt, 400, alice), markRule(inDoubt, 50, bob)},
		lua.Unmark:     {unmarkRule(alice), unmarkRule(bob), unmarkRule(writer(0))},
		lua.TagRenew:   {tagRenewRule(alice, 6000), tagRenewRule(bob, 300), tagRenewRule(writer(0), 5000)},
		lua.TagPin:     {pinRule(alice, 500), pinRule(bob, 2500), pinRule(alice, 4000)},
	} {
		for seed, name := range []string{"mature", "young"} {
			s.primary = primaries[name]
			s.mixOnEntries(script, rules, rand.New(rand.NewPCG(uint64(seed), 0)))
		}
	}
}

func (s *still) mixOnEntries(script *lua.Script, rules []rule, random *rand.Rand) {
	entries := states()
	s.callOnEntries(script, entries, shuffled(random, len(entries), 3), func(entry) rule { return rules[random.IntN(len(rules))] })
}

// callOnEntries makes one call, with an operation on each entry that order lists. ruleFor sees the entry as it is by then.
func (s *still) callOnEntries(script *lua.Script, entries []entry, order []int, ruleFor func(entry) rule) {
	s.mini.FlushAll()
	for i, e := range entries {
		s.put(strconv.Itoa(i), e.stored())
	}
	var keys, replies, wakeUps []string
	var args []any
	for _, i := range order {
		r := ruleFor(entries[i])
		want := r.does(s.primary, entries[i])
		entries[i] = want.after
		keys = append(keys, strconv.Itoa(i))
		args = append(args, r.args...)
		replies = append(replies, want.reply)
		if want.wakes {
			wakeUps = append(wakeUps, "wake "+strconv.Itoa(i))
		}
	}

	what := fmt.Sprintf("%s on %+v", script.Name, s.primary)
	same(s, "the replies to "+what, s.run(script, keys, args...), strings.Join(replies, ","))
	same(s, "other keys after "+what, slices.ContainsFunc(s.mini.Keys(), func(key string) bool { return !slices.Contains(keys, key) }), false)
	slices.Sort(wakeUps)
	slices.Sort(s.published)
	same(s, "the wake-ups after "+what, fmt.Sprint(s.published), fmt.Sprint(wakeUps))
	for i, e := range entries {
		same(s, fmt.Sprintf("the entry %d after %s", i, what), s.get(strconv.Itoa(i)), e.stored())
	}
}

func TestAMixedCallOnFiltersActsAsItsOperationsOneByOne(t *testing.T) {
	s := newStill(t)
	for _, script := range []*lua.Script{lua.BloomBegin, lua.BloomAdd, lua.BloomCheck, lua.BloomFinish, lua.BloomDiscard} {
		rules := slices.DeleteFunc(slices.Clone(filterRules), func(r filterRule) bool { return r.script != script })
		for seed := range uint64(3) {
			s.mixOnFilters(script, rules, rand.New(rand.NewPCG(seed, 0)))
		}
	}
}

func (s *still) mixOnFilters(script *lua.Script, rules []filterRule, random *rand.Rand) {
	filters := filterStates()
	for i, f := range filters {
		s.put(strconv.Itoa(i), f.stored())
	}
	var keys, replies []string
	var args []any
	for _, i := range shuffled(random, len(filters), 3) {
		r := rules[random.IntN(len(rules))]
		reply, after := r.does(s.primary, filters[i])
		filters[i] = after
		keys = append(keys, strconv.Itoa(i))
		args = append(args, r.args...)
		replies = append(replies, reply)
	}

	same(s, "the replies to "+script.Name, s.run(script, keys, args...), strings.Join(replies, ","))
	for i, f := range filters {
		same(s, fmt.Sprintf("the filter %d after %s", i, script.Name), s.get(strconv.Itoa(i)), f.stored())
	}
}

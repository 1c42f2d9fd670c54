package lua_test

import (
	"cmp"
	"strconv"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

const leaseLife = 3000

func acquireRule(mode, version string) rule {
	return rule{args: []any{alice, leaseLife, mode, version}, does: func(p primary, e entry) effect {
		grant := p.identity + alice + stamp
		life := p.lifetime(grant, leaseLife)
		known := e
		if !p.trusts(e.grant) {
			known = entry{}
		}
		lease := entry{kind: "1L", grant: grant, flag: cmp.Or(known.flag, "-"), life: life}
		if e.junk == "1N" {
			lease.flag = "n"
		}
		seen := known.isValue() && known.version == version
		switch {
		case len(e.liveWriters()) > 0:
			return effect{reply: "M", after: e}
		case known.grantedTo(alice):
			return effect{reply: "G" + e.grant, after: e}
		case mode == "refresh" && (!seen || e.granted()):
			return effect{reply: "B", after: e}
		case known.isValue() && (mode == "refresh" || mode == "force"):
			e.grant = e.grant[:8] + alice + stamp
			e.deadline = now + life
			return effect{reply: "G" + e.grant, after: e}
		case known.isValue() && !seen:
			return effect{reply: e.stored().text, after: e}
		case known.isValue() && mode == "carry":
			return effect{reply: "R" + grant + e.stored().text, after: lease}
		case known.isLease() && e.life > 0 && mode != "force":
			return waitFor(e)
		}
		return effect{reply: "G" + grant, after: lease}
	}}
}

func waitFor(lease entry) effect {
	if lease.flag == "n" || lease.flag == "N" {
		lease.flag = "N"
		return effect{reply: "N" + lease.grant, after: lease}
	}
	lease.flag = "W"
	return effect{reply: "B" + lease.grant, after: lease}
}

func TestAcquireInEveryState(t *testing.T) {
	var rules []rule
	for _, mode := range []string{"load", "carry", "refresh", "force"} {
		rules = append(rules, acquireRule(mode, ""), acquireRule(mode, seenVersion))
	}
	inEveryState(t, lua.Acquire, rules...)
}

// fillRule takes the deadline of a carried section, or 0.
func fillRule(grant string, fresh, kept, deadline int64) rule {
	deadlineArg := ""
	if deadline != 0 {
		deadlineArg = strconv.FormatInt(deadline, 10)
	}
	freshArg := strconv.FormatInt(1e11+fresh, 10)[1:]
	return rule{args: []any{grant, "1V", kept, freshArg, deadlineArg, "new"}, does: func(p primary, e entry) effect {
		switch {
		case e.grant == grant && e.isValue() && e.deadline == 0:
			return effect{reply: "S", after: e}
		case e.grant != grant || !e.granted():
			return effect{reply: "F", after: e}
		}
		life := p.lifetime(grant, kept)
		if deadline != 0 {
			life = max(min(life, deadline-now), 1)
		}
		value := entry{kind: "1V", grant: grant, version: stamp, fresh: min(fresh, life), body: "new", life: life}
		return effect{reply: "S", after: value, wakes: e.awaited()}
	}}
}

func TestFillInEveryState(t *testing.T) {
	inEveryState(t, lua.Fill,
		fillRule(alicesGrant, 5000, 8000, 0), fillRule(alicesGrant, 100, 8000, now+400), fillRule(alicesGrant, 5000, 5000, now-1),
		fillRule(grantOf(elsewhere, alice, grantedAt), 5000, 5000, 0), fillRule(grantOf(here, alice, grantedAt-1), 5000, 5000, 0))
}

func renewRule(grant string) rule {
	return rule{args: []any{grant, leaseLife}, does: func(p primary, e entry) effect {
		switch {
		case e.grant != grant || !e.granted():
			return effect{reply: "F", after: e}
		case e.isLease():
			e.life = p.lifetime(grant, leaseLife)
		default:
			e.deadline = now + p.lifetime(grant, leaseLife)
		}
		return effect{reply: "S", after: e}
	}}
}

func TestRenewInEveryState(t *testing.T) {
	inEveryState(t, lua.Renew, renewRule(alicesGrant), renewRule(grantOf(elsewhere, alice, grantedAt)), renewRule(grantOf(here, alice, grantedAt-1)))
}

func releaseRule(drop, inVain bool) rule {
	const backoff = 250
	args := []any{alice, backoff, inVain}
	if drop {
		args[1] = "drop"
	}
	return rule{args: args, full: drop, does: func(_ primary, e entry) effect {
		switch {
		case !e.grantedTo(alice):
			return effect{reply: "F", after: e}
		case e.isLease() && inVain && e.flag != "-":
			return effect{reply: "S", after: entry{junk: "1N", life: 1000}, wakes: e.awaited()}
		case e.isLease() || drop:
			return effect{reply: "S", wakes: e.awaited()}
		}
		e.grant = e.grant[:8] + inDoubt + stamp
		e.deadline = now + backoff
		return effect{reply: "S", after: e}
	}}
}

func TestReleaseInEveryState(t *testing.T) {
	inEveryState(t, lua.Release, releaseRule(false, false), releaseRule(false, true), releaseRule(true, false), releaseRule(true, true))
}

func shortenRule(version string, grace int64) rule {
	return rule{args: []any{version, grace}, does: func(_ primary, e entry) effect {
		if !e.isValue() || e.version != version || e.life <= grace {
			return effect{reply: "F", after: e}
		}
		filled, _ := strconv.ParseInt(version[:13], 10, 64)
		e.life = grace
		e.fresh = max(now-filled, 0) + grace
		return effect{reply: "S", after: e}
	}}
}

func TestShortenInEveryState(t *testing.T) {
	inEveryState(t, lua.Shorten, shortenRule(seenVersion, 4799), shortenRule(seenVersion, 4800), shortenRule(strconv.FormatInt(1000*(now+50), 10), 100))
}

package lua_test

import (
	"cmp"
	"strconv"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

const leaseLife = 3000

func acquireRule(token, mode, version string, wanted int64) rule {
	return rule{args: []any{token, wanted, mode, version}, does: func(p primary, e entry) effect {
		grant := p.identity + token + stamp
		life := p.lifetime(grant, wanted)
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
		case known.grantedTo(token):
			return effect{reply: "G" + e.grant, after: e}
		case mode == "refresh" && (!seen || e.granted()):
			return effect{reply: "B", after: e}
		case known.isValue() && (mode == "refresh" || mode == "force"):
			e.grant = e.grant[:8] + token + stamp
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

func acquireRules(token string) (rules []rule) {
	for _, mode := range []string{"load", "carry", "refresh", "force"} {
		rules = append(rules, acquireRule(token, mode, "", leaseLife), acquireRule(token, mode, seenVersion, leaseLife))
	}
	return rules
}

func TestAcquireInEveryState(t *testing.T) { inEveryState(t, lua.Acquire, acquireRules(alice)...) }

// fillRule takes the deadline of a carried section, or 0.
func fillRule(grant, kind string, fresh, kept, deadline int64) rule {
	deadlineArg := ""
	if deadline != 0 {
		deadlineArg = strconv.FormatInt(deadline, 10)
	}
	freshArg := strconv.FormatInt(1e11+fresh, 10)[1:]
	body := "new for " + freshArg
	return rule{args: []any{grant, kind, kept, freshArg, deadlineArg, body}, does: func(p primary, e entry) effect {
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
		value := entry{kind: kind, grant: grant, version: stamp, fresh: min(fresh, life), body: body, life: life}
		return effect{reply: "S", after: value, wakes: e.awaited()}
	}}
}

var fillRules = []rule{
	fillRule(alicesGrant, "1V", 5000, 8000, 0), fillRule(alicesGrant, "2V", 100, 8000, now+400), fillRule(alicesGrant, "2V", 5000, 5000, now-1),
	fillRule(bobsGrant, "2V", 4000, 4000, now+9000), fillRule(foreignGrant, "1A", 5000, 5000, 0), fillRule(nearGrant, "1V", 5000, 5000, 0),
}

func TestFillInEveryState(t *testing.T) { inEveryState(t, lua.Fill, fillRules...) }

func renewRule(grant string, life int64) rule {
	return rule{args: []any{grant, life}, does: func(p primary, e entry) effect {
		switch {
		case e.grant != grant || !e.granted():
			return effect{reply: "F", after: e}
		case e.isLease():
			e.life = p.lifetime(grant, life)
		default:
			e.deadline = now + p.lifetime(grant, life)
		}
		return effect{reply: "S", after: e}
	}}
}

var renewRules = []rule{renewRule(alicesGrant, leaseLife), renewRule(foreignGrant, leaseLife), renewRule(nearGrant, leaseLife)}

func TestRenewInEveryState(t *testing.T) { inEveryState(t, lua.Renew, renewRules...) }

func releaseRule(token string, backoff int64, drop, inVain bool) rule {
	args := []any{token, backoff, inVain}
	if drop {
		args[1] = "drop"
	}
	return rule{args: args, full: drop, does: func(_ primary, e entry) effect {
		switch {
		case !e.grantedTo(token):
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

func releaseRules(token string) []rule {
	return []rule{releaseRule(token, 250, false, false), releaseRule(token, 250, false, true), releaseRule(token, 0, true, false), releaseRule(token, 0, true, true)}
}

func TestReleaseInEveryState(t *testing.T) { inEveryState(t, lua.Release, releaseRules(alice)...) }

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

var shortenRules = []rule{
	shortenRule(seenVersion, 4799), shortenRule(seenVersion, 4800), shortenRule(strconv.FormatInt(1000*(now+50), 10), 100),
	shortenRule(seenVersion[:15]+"1", 100), // of the same millisecond
}

func TestShortenInEveryState(t *testing.T) { inEveryState(t, lua.Shorten, shortenRules...) }

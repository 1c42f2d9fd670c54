package link

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// State sums up the primaries in use.
type State struct {
	Redis        error // the last failure of one whose last call failed
	OpenBreakers int

	// Why nothing is cached on one.
	Permissions, Routing, Identity error
}

// State reports what is known, and sends nothing.
func (l *Link) State() (state State) {
	failedLately := l.mapErr.Load() != nil && l.Now()-time.Duration(l.mapErrAt.Load()) < maxSilence
	neverMapped := l.cluster != nil && !l.mapped.Load()
	if neverMapped || failedLately {
		state.Redis = l.unmapped()
	}
	for _, value := range l.shards.Range {
		s := value.(*shard)
		if s.failures.Load() > 0 {
			state.Redis = *s.lastErr.Load()
		}
		if s.breakerOpen() {
			state.OpenBreakers++
		}
		s.mu.Lock()
		for _, err := range s.denials {
			state.Permissions = cmp.Or(state.Permissions, err)
		}
		if errors.Is(s.unfit, errNoIdentity) {
			state.Identity = s.unfit
		} else {
			state.Routing = cmp.Or(state.Routing, s.unfit)
		}
		s.mu.Unlock()
	}
	return state
}

// setUnfit notes why nothing may be cached on the primary, or with nil that it may.
func (s *shard) setUnfit(reason error) {
	s.mu.Lock()
	changed := !errors.Is(s.unfit, reason)
	s.unfit = reason
	s.mu.Unlock()
	if changed {
		s.link.Caching(reason)
	}
}

// notePermission remembers that the server denies a script, or with none lookups, until it runs one.
func (s *shard) notePermission(script *lua.Script, err error) {
	isDenied := denied(err)
	if !isDenied && (err != nil || !s.anyDenied.Load()) {
		return
	}
	s.mu.Lock()
	_, wasDenied := s.denials[script]
	var reason error
	if isDenied {
		reason = deniedError(script, err)
		s.denials[script] = reason
	} else {
		delete(s.denials, script)
	}
	stillDenied := len(s.denials) > 0
	s.anyDenied.Store(stillDenied)
	s.mu.Unlock()
	began := isDenied && !wasDenied
	allEnded := wasDenied && !stillDenied
	if began || allEnded {
		s.link.Caching(reason)
	}
}

func deniedError(script *lua.Script, err error) error {
	what := "lookups"
	if script != nil {
		what = "the script " + script.Name
	}
	return fmt.Errorf("resicache: Redis denies %s (%s): allow scripts with +eval +evalsha, and the rest of the ACL rules in docs/operations.md",
		what, withoutQuotes(err))
}

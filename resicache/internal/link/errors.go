package link

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
)

// ErrUnavailable is in the chain of every failure to get an answer from Redis.
var ErrUnavailable = errors.New("resicache: Redis is unavailable")

// ErrTimeout is the failure of a call that got no reply.
var ErrTimeout = fmt.Errorf("%w: no reply in time", ErrUnavailable)

var (
	errBreakerOpen = fmt.Errorf("%w: the breaker is open", ErrUnavailable)
	errBacklogged  = fmt.Errorf("%w: too many commands are queued", ErrUnavailable)
	errRetired     = fmt.Errorf("%w: the connection was closed", ErrUnavailable)
	errReplica     = fmt.Errorf("%w: the server is a replica, which may be stale; connect to the primary", ErrUnavailable)
	errMalformed   = fmt.Errorf("%w: unexpected reply", ErrUnavailable)
	errUnconfirmed = fmt.Errorf("%w: the primary changed during the call", ErrUnavailable)
	errNoSlots     = fmt.Errorf("%w: the Cluster's map gives the primary no slots", ErrUnavailable)
	errUnlisted    = fmt.Errorf("%w: the key is on a primary that the Cluster's map lacks", ErrUnavailable)

	errWritableReplica = errors.New("READONLY the server is a replica") // as identify.lua says it
)

// Why nothing is cached on a server that does answer.
var (
	errNoIdentity = fmt.Errorf("%w: nothing is cached, because the server keeps no script, so a failover would go unnoticed: "+
		"connect to one primary, or set StoreOptions.NoFailoverFence and accept stale reads after a failover", ErrUnavailable)
	errRouter = fmt.Errorf("%w: nothing is cached, because the address is a proxy for several servers, whose failovers would go unnoticed: "+
		"connect to one primary or with a *redis.ClusterClient, or set StoreOptions.NoFailoverFence and accept stale reads after a failover", ErrUnavailable)
	errSharded = fmt.Errorf("%w: nothing is cached, because the server has only some slots of a Cluster, or none: use a *redis.ClusterClient", ErrUnavailable)
)

func fromServer(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

func unknownScript(err error) bool { return err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") }

func redirected(err error) bool {
	if err == nil {
		return false
	}
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	// In a migrating slot, a key that the script has deleted belongs to the new primary.
	return moved || ask || strings.Contains(err.Error(), "non local key")
}

// How servers refuse a command for good, outside a script and within one.
var denial = regexp.MustCompile(`^NOPERM|ACL failure|user executing the script|(?i:unknown|unsupported) (Redis )?command`)

func denied(err error) bool { return fromServer(err) && denial.MatchString(err.Error()) }

var deniedCommand = regexp.MustCompile(`^[^']*to run the '[a-z|]+' command`)

// openingQuote is not the apostrophe of "can't".
var openingQuote = regexp.MustCompile(`\B'`)

// withoutQuotes is the start of a server's error: Redis quotes keys and arguments.
func withoutQuotes(err error) string {
	if text := deniedCommand.FindString(err.Error()); text != "" {
		return text
	}
	text := openingQuote.Split(err.Error(), 2)[0]
	return strings.TrimSpace(text)
}

// unavailable wraps an error of the client.
func unavailable(err error) error {
	switch {
	case err == nil || errors.Is(err, ErrUnavailable):
		return err
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return ErrTimeout // our context, which a caller must not take for its own
	case fromServer(err):
		return fmt.Errorf("%w: %s", ErrUnavailable, withoutQuotes(err))
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

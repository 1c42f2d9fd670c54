package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
)

// clientFailures are errors that no server replied.
var clientFailures = []error{
	errReset, io.EOF, io.ErrUnexpectedEOF, redis.ErrClosed, redis.ErrPoolTimeout, os.ErrDeadlineExceeded, context.Canceled, context.DeadlineExceeded,
	&net.OpError{Op: "dial", Err: context.Canceled}, &net.OpError{Op: "dial", Err: context.DeadlineExceeded}, &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded},
}

// A read goes to the origin on the one, and fails on the other.
func TestEveryFailureIsUnavailabilityAndNoneIsTheEndOfAContext(t *testing.T) {
	failures := []error{
		ErrTimeout, errBreakerOpen, errBacklogged, errRetired, errReplica, errMalformed, errUnconfirmed,
		errNoSlots, errUnlisted, errNoIdentity, errRouter, errSharded,
	}
	for _, err := range failures[1:] {
		expect.Same(t, err.Error()+" is a timeout, which ends a run", errors.Is(err, ErrTimeout), false)
	}
	for _, err := range clientFailures {
		failures = append(failures, unavailable(err))
		cause := err
		if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			cause = ErrTimeout
		}
		expect.Is(t, "the cause", unavailable(err), cause)
	}
	for _, refusal := range serverRefusals {
		failures = append(failures, unavailable(refusal))
	}
	for _, err := range failures {
		got := []bool{errors.Is(err, ErrUnavailable), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded)}
		expect.Same(t, fmt.Sprint(err), got, []bool{true, false, false})
	}
	expect.Is(t, "no failure", unavailable(nil), nil)
}

func TestWhatEachErrorIsTakenFor(t *testing.T) {
	const refusal, denial, redirect, unknown = "a refusal", "a denial", "a redirect", "an unknown script"
	kinds := map[error][]string{nil: nil}
	for _, err := range clientFailures {
		kinds[err] = nil
	}
	for text, kind := range map[memredis.Refusal][]string{
		busy:                                    {refusal},
		"READONLY it is a replica":              {refusal},
		"TRYAGAIN during rehashing":             {refusal},
		"CLUSTERDOWN Hash slot not served":      {refusal},
		"ERR Error running script: key NOPERM":  {refusal},
		noScript:                                {refusal, unknown},
		"ERR NOSCRIPT No matching script":       {refusal, unknown},
		"MOVED 1 " + addrB:                      {refusal, redirect},
		"ASK 1 " + addrB:                        {refusal, redirect},
		"ERR Script accessed a non local key":   {refusal, redirect},
		notYours:                                {refusal, denial},
		"ERR ACL failure in script: no access":  {refusal, denial},
		"ERR The user executing the script may": {refusal, denial},
		"ERR unknown command 'eval'":            {refusal, denial},
		"ERR Unknown Redis command called":      {refusal, denial},
		"ERR unsupported command":               {refusal, denial},
	} {
		kinds[text] = kind
	}
	kinds[fmt.Errorf("a hook: %w", notYours)] = []string{refusal}
	for err, want := range kinds {
		var got []string
		for _, test := range []struct {
			kind  string
			holds func(error) bool
		}{{refusal, fromServer}, {denial, denied}, {redirect, redirected}, {unknown, unknownScript}} {
			if test.holds(err) {
				got = append(got, test.kind)
			}
		}
		expect.Same(t, fmt.Sprint(err), got, want)
	}
}

package link

import (
	"context"
	"errors"
	"fmt"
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
)

func fromServer(err error) bool {
	var reply redis.Error
	return errors.As(err, &reply)
}

// unavailable wraps an error of the client.
func unavailable(err error) error {
	switch {
	case err == nil || errors.Is(err, ErrUnavailable):
		return err
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return ErrTimeout // our context, which a caller must not take for its own
	case fromServer(err):
		text, _, _ := strings.Cut(err.Error(), "'") // Redis quotes keys and arguments
		return fmt.Errorf("%w: %s", ErrUnavailable, strings.TrimSpace(text))
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

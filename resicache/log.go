package resicache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
)

// LogObserver logs notices and failed calls as warnings, and every other call
// at debug level. It logs no key and no value: of an error that is not ours,
// which may quote them, it gives only the type.
func LogObserver(logger *slog.Logger) Observer { return logObserver{logger: logger} }

type logObserver struct {
	NopObserver
	logger *slog.Logger
}

func (l logObserver) ChainEnd(scope context.Context, chain Chain, outcomes []Outcome, err error) {
	level := slog.LevelDebug
	if err != nil && !errors.Is(err, ErrMiss) && !errors.Is(err, ErrNotFound) && !errors.Is(err, context.Canceled) {
		level = slog.LevelWarn
	}
	for _, outcome := range outcomes {
		if outcome.Status == WriteBackFailed && err == nil {
			level, err = slog.LevelWarn, outcome.Err
		}
	}
	if !l.logger.Enabled(scope, level) {
		return
	}
	attrs := []slog.Attr{slog.String("cache", chain.Cache), slog.String("op", string(chain.Op)), slog.Int("keys", chain.Keys)}
	if len(outcomes) == 1 {
		o := outcomes[0]
		attrs = append(attrs, slog.String("status", o.Status.String()), slog.String("role", o.Role.String()),
			slog.String("miss", o.Miss.String()), slog.Bool("fenced", o.Fenced), slog.Bool("bypassed", o.Bypassed))
	}
	if err != nil {
		attrs = append(attrs, slog.String("error", redact(err)))
	}
	l.logger.LogAttrs(scope, level, "resicache: call", attrs...)
}

func (l logObserver) Notice(notice Notice) {
	level, attrs := slog.LevelWarn, []slog.Attr{}
	if notice.Kind == BreakerClosed || notice.Kind == CachingResumed {
		level = slog.LevelInfo
	}
	if notice.Cache != "" {
		attrs = append(attrs, slog.String("cache", notice.Cache))
	}
	if notice.Err != nil {
		attrs = append(attrs, slog.String("error", notice.Err.Error()))
	}
	l.logger.LogAttrs(context.Background(), level, "resicache: "+string(notice.Kind), attrs...)
}

func redact(err error) string {
	for _, ours := range []error{
		ErrWriteFailed, ErrNotInvalidated, ErrUnavailable, ErrNotFound, ErrMiss, ErrClosed, ErrInvalid, ErrTooLarge, ErrOverloaded,
		ErrLoadTimeout, ErrRefused, ErrFenced, context.Canceled, context.DeadlineExceeded,
	} {
		if errors.Is(err, ours) {
			return ours.Error()
		}
	}
	return fmt.Sprintf("%T", err)
}

package otelcache

import (
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/resicache/resicache-go/resicache"
)

const (
	cacheKey    attribute.Key = "resicache.cache"
	opKey       attribute.Key = "resicache.op"
	statusKey   attribute.Key = "resicache.status"
	roleKey     attribute.Key = "resicache.role"
	missKey     attribute.Key = "resicache.miss"
	localKey    attribute.Key = "resicache.local"
	staleKey    attribute.Key = "resicache.stale"
	bypassedKey attribute.Key = "resicache.bypassed"
	fencedKey   attribute.Key = "resicache.fenced"
	keysKey     attribute.Key = "resicache.keys"
	kindKey     attribute.Key = "resicache.notice"
	partKey     attribute.Key = "resicache.part"
	errorKey    attribute.Key = "error.type"
)

type callLabels struct {
	cache     string
	op        resicache.Op
	errorType string
}

func (l callLabels) attributes() []attribute.KeyValue {
	all := []attribute.KeyValue{cacheKey.String(l.cache), opKey.String(string(l.op))}
	if l.errorType != "" {
		all = append(all, errorKey.String(l.errorType))
	}
	return all
}

type readLabels struct {
	cache                  string
	status                 resicache.Status
	role                   resicache.Role
	miss                   resicache.Miss
	local, stale, bypassed bool
}

func labelsOf(cache string, o resicache.Outcome) readLabels {
	return readLabels{cache, o.Status, o.Role, o.Miss, o.Local, o.Stale, o.Bypassed}
}

func (l readLabels) attributes() []attribute.KeyValue {
	return []attribute.KeyValue{
		cacheKey.String(l.cache), statusKey.String(l.status.String()), roleKey.String(l.role.String()), missKey.String(l.miss.String()),
		localKey.Bool(l.local), staleKey.Bool(l.stale), bypassedKey.Bool(l.bypassed),
	}
}

// labelSets builds each set of labels once, which costs more than a local hit.
type labelSets[L interface {
	comparable
	attributes() []attribute.KeyValue
}] struct{ built sync.Map }

func (s *labelSets[L]) of(labels L) metric.MeasurementOption {
	set, ok := s.built.Load(labels)
	if !ok {
		set, _ = s.built.LoadOrStore(labels, metric.WithAttributes(labels.attributes()...))
	}
	return set.(metric.MeasurementOption)
}

// The first match counts, so an error that wraps others comes before them.
var errorTypes = []struct {
	err  error
	name string
}{
	{resicache.ErrWriteFailed, "write_failed"},
	{resicache.ErrNotInvalidated, "not_invalidated"},
	{resicache.ErrNotFound, ""},
	{resicache.ErrMiss, ""},
	{resicache.ErrUnavailable, "unavailable"},
	{resicache.ErrClosed, "closed"},
	{resicache.ErrInvalid, "invalid"},
	{resicache.ErrTooLarge, "too_large"},
	{resicache.ErrOverloaded, "overloaded"},
	{resicache.ErrLoadTimeout, "load_timeout"},
	{resicache.ErrRefused, "refused"},
	{resicache.ErrFenced, "fenced"},
	{context.Canceled, "canceled"},
	{context.DeadlineExceeded, "deadline_exceeded"},
}

// errorType is "" for an answer. It never reads a message, which may quote a key or a value.
func errorType(err error) string {
	if err == nil {
		return ""
	}
	for _, known := range errorTypes {
		if errors.Is(err, known.err) {
			return known.name
		}
	}
	if _, ok := errors.AsType[*resicache.PanicError](err); ok {
		return "panic"
	}
	return "_OTHER" // the word of OpenTelemetry's conventions
}

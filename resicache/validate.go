package resicache

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/bloom"
	"github.com/resicache/resicache-go/resicache/internal/errs"
)

// A name has no ':', so that no cache's keys match another's, and nothing that is special in a pattern.
var validName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

func checkName(field, name string) error {
	if !validName.MatchString(name) {
		return errs.Invalid("%s: %q must be 1 to 64 letters, digits, '_', '-' or '.'", field, name)
	}
	return nil
}

// within gives an unset option its default, and checks the range of one that is set.
func within[T cmp.Ordered](field string, option *T, unset, least, most T) error {
	var zero T
	if *option == zero {
		*option = unset
		return nil
	}
	inside := least <= *option && *option <= most // NaN is not
	if !inside {
		return errs.Invalid("%s: %v is not between %v and %v", field, *option, least, most)
	}
	return nil
}

func (o *StoreOptions) validate() error {
	const ms, many = time.Millisecond, 1 << 24
	o.Namespace = cmp.Or(o.Namespace, "rc")
	o.Observers = slices.Clone(o.Observers)
	if slices.Contains(o.Observers, nil) {
		return errs.Invalid("StoreOptions.Observers: one is nil")
	}
	return errors.Join(
		checkName("StoreOptions.Namespace", o.Namespace),
		within("StoreOptions.Timeout", &o.Timeout, 500*ms, 5*ms, time.Hour),
		within("StoreOptions.LeaseTTL", &o.LeaseTTL, 2*time.Second, 30*ms, time.Hour),
		within("StoreOptions.MarkTTL", &o.MarkTTL, 5*time.Second, 30*ms, 30*time.Minute),
		within("StoreOptions.SwitchTime", &o.SwitchTime, 20*time.Second, ms, 30*time.Minute),
		within("StoreOptions.ReplicaLag", &o.ReplicaLag, 0, ms, 30*time.Minute),
		within("StoreOptions.MaxLoads", &o.MaxLoads, 64, 1, many),
		within("StoreOptions.MaxQueuedLoads", &o.MaxQueuedLoads, 16_384, 1, many),
		within("StoreOptions.Workers", &o.Workers, 8, 1, many),
		within("StoreOptions.MaxQueuedTasks", &o.MaxQueuedTasks, 1024, 1, many),
		within("StoreOptions.MaxBacklog", &o.MaxBacklog, 10_000, 1, many),
	)
}

func (o *Options[K, V]) validate(store *StoreOptions) error {
	const ms = time.Millisecond
	problems := []error{
		checkName("Options.Name", o.Name),
		within("Options.TTL", &o.TTL, 10*time.Minute, ms, MaxTTL),
		within("Options.Jitter", &o.Jitter, 0.1, 0, 0.9),
		within("Options.NotFoundTTL", &o.NotFoundTTL, 0, ms, MaxTTL),
		within("Options.LoadTimeout", &o.LoadTimeout, 30*time.Second, ms, 24*time.Hour),
		within("Options.MaxWait", &o.MaxWait, 15*time.Second, ms, 24*time.Hour),
		within("Options.MaxValueBytes", &o.MaxValueBytes, 8<<20, 1, 256<<20),
		within("Options.LocalEntries", &o.LocalEntries, 0, 1, 1<<30),
		within("Options.LocalBytes", &o.LocalBytes, 0, 1, 1<<40),
		within("Options.Disable", &o.Disable, 0, 0, AllProtections),
		within("Options.Early.Mode", &o.Early.Mode, EarlyOff, EarlyOff, EarlyLogical),
		within("Options.Early.Threshold", &o.Early.Threshold, 0.3, 0, 0.99),
		within("Options.Early.Grace", &o.Early.Grace, 5*time.Second, ms, MaxTTL),
		within("Options.Early.StaleFor", &o.Early.StaleFor, o.TTL, ms, MaxTTL),
		within("Options.Early.Backoff", &o.Early.Backoff, time.Second, ms, time.Hour),
	}
	if o.LocalBytes > 0 && o.LocalEntries == 0 {
		problems = append(problems, errs.Invalid("Options.LocalBytes: set LocalEntries too"))
	}
	if o.Bloom != nil {
		o.Bloom = new(*o.Bloom)
		problems = append(problems, o.Bloom.validate())
	}

	// From here on, a protection that is switched off is one that was never configured.
	if o.Disable&BloomGuard != 0 {
		o.Bloom = nil
	}
	if o.Disable&EarlyExpiration != 0 {
		o.Early.Mode = EarlyOff
	}
	if o.Disable&Jitter != 0 {
		o.Jitter = 0
	}
	if o.Disable&NotFoundCaching != 0 {
		o.NotFoundTTL = 0
	}
	if o.Bloom != nil && store.NoBloomGuards {
		problems = append(problems, errs.Invalid("Options.Bloom: StoreOptions.NoBloomGuards rules it out"))
	}
	if o.LocalEntries > 0 && store.NoLocalTiers {
		problems = append(problems, errs.Invalid("Options.LocalEntries: StoreOptions.NoLocalTiers rules it out"))
	}
	return errors.Join(problems...)
}

func (b *Bloom[K]) validate() error {
	if b.Keys == nil || b.ExpectedKeys <= 0 {
		return errs.Invalid("Options.Bloom: Keys and a positive ExpectedKeys are required")
	}
	err := errors.Join(
		within("Options.Bloom.FalsePositiveRate", &b.FalsePositiveRate, 0.01, 1e-9, 0.5),
		within("Options.Bloom.TTL", &b.TTL, 24*time.Hour, time.Second, MaxTTL),
	)
	if err == nil && bloom.SizeFor(b.ExpectedKeys, b.FalsePositiveRate).Bits > bloom.MaxBits {
		return errs.Invalid("Options.Bloom.ExpectedKeys: the filter would be over %d MiB; raise FalsePositiveRate or split the cache", bloom.MaxBits>>23)
	}
	return err
}

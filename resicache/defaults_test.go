package resicache

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"math"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/work"
)

// optionRange is a row of docs/options.md. Its numbers are converted to the type of the field.
type optionRange struct{ unset, least, most float64 }

const (
	millis  = float64(time.Millisecond)
	seconds = float64(time.Second)
	minutes = float64(time.Minute)
	hours   = float64(time.Hour)
	year    = 365 * 24 * hours
)

var storeRanges = map[string]optionRange{
	"Timeout":        {500 * millis, 5 * millis, hours},
	"LeaseTTL":       {2 * seconds, 30 * millis, hours},
	"MarkTTL":        {5 * seconds, 30 * millis, 30 * minutes},
	"ReplicaLag":     {0, millis, 30 * minutes},
	"SwitchTime":     {20 * seconds, millis, 30 * minutes},
	"MaxLoads":       {64, 1, 1 << 24},
	"MaxQueuedLoads": {16_384, 1, 1 << 24},
	"Workers":        {8, 1, 1 << 24},
	"MaxQueuedTasks": {1024, 1, 1 << 24},
	"MaxBacklog":     {10_000, 1, 1 << 24},
}

func TestStoreOptionsHaveTheirDocumentedDefaultsAndRanges(t *testing.T) {
	for path, want := range storeRanges {
		want.check(t, path, func() (any, func() error) {
			o := &StoreOptions{}
			return o, o.validate
		})
	}
}

func everyProtection() *Options[string, string] {
	noKeys := func(context.Context) iter.Seq2[string, error] { return nil }
	return &Options[string, string]{Name: "c", Bloom: &Bloom[string]{Keys: noKeys, ExpectedKeys: 1}}
}

var cacheRanges = map[string]optionRange{
	"TTL":                     {10 * minutes, millis, year},
	"Jitter":                  {0.1, 0, 0.9},
	"NotFoundTTL":             {0, millis, year},
	"LoadTimeout":             {30 * seconds, millis, 24 * hours},
	"MaxWait":                 {15 * seconds, millis, 24 * hours},
	"MaxValueBytes":           {8 << 20, 1, 256 << 20},
	"LocalEntries":            {0, 1, 1 << 30},
	"LocalBytes":              {0, 1, 1 << 40},
	"Bloom.FalsePositiveRate": {0.01, 1e-9, 0.5},
	"Bloom.TTL":               {24 * hours, seconds, year},
	"Early.Threshold":         {0.3, 0, 0.99},
	"Early.Grace":             {5 * seconds, millis, year},
	"Early.StaleFor":          {10 * minutes, millis, year},
	"Early.Backoff":           {seconds, millis, hours},
}

func TestOptionsHaveTheirDocumentedDefaultsAndRanges(t *testing.T) {
	for path, want := range cacheRanges {
		want.check(t, path, func() (any, func() error) {
			o := everyProtection()
			if path == "LocalBytes" {
				o.LocalEntries = 1
			}
			return o, func() error { return o.validate(&StoreOptions{}) }
		})
	}
}

// Each option in turn is at an end of its range, where a default that followed it would show.
func TestNoOptionMovesTheDefaultOfAnother(t *testing.T) {
	ranges := maps.Clone(cacheRanges)
	maps.Copy(ranges, storeRanges)
	for path, r := range ranges {
		for _, end := range []float64{r.least, r.most} {
			store, cache := &StoreOptions{}, everyProtection()
			field := func(path string) reflect.Value {
				if _, ofStore := storeRanges[path]; ofStore {
					return fieldAt(store, path)
				}
				return fieldAt(cache, path)
			}
			want := map[string]float64{path: cmp.Or(end, r.unset)}
			switch path {
			case "LocalBytes":
				cache.LocalEntries, want["LocalEntries"] = 1, 1
			case "TTL":
				want["Early.StaleFor"] = end // as documented
			}
			field(path).Set(reflect.ValueOf(end).Convert(field(path).Type()))
			if err := errors.Join(store.validate(), cache.validate(store)); err != nil {
				t.Fatal(err)
			}
			for other, r := range ranges {
				if got := field(other).Convert(reflect.TypeFor[float64]()).Float(); got != cmp.Or(want[other], r.unset) {
					t.Errorf("with %s at %v, %s is %v", path, end, other, got)
				}
			}
		}
	}
}

// check tries a field unset, at each end of its range, and just past it, each time in new options.
func (r optionRange) check(t *testing.T, path string, newOptions func() (options any, validate func() error)) {
	try := func(given, past float64) (float64, error) {
		options, validate := newOptions()
		switch field := fieldAt(options, path); {
		case field.CanFloat():
			field.SetFloat(math.Nextafter(given, given+past))
		case given+past == 0 && past != 0: // which would mean unset
			field.SetInt(-1)
		default:
			field.SetInt(int64(given) + int64(past))
		}
		err := validate()
		return fieldAt(options, path).Convert(reflect.TypeFor[float64]()).Float(), err
	}
	for given, want := range map[float64]float64{r.least: r.least, r.most: r.most, 0: r.unset} {
		if got, err := try(given, 0); got != want || err != nil {
			t.Errorf("%s of %v became %v, want %v; error %v", path, given, got, want, err)
		}
	}
	for end, past := range map[float64]float64{r.least: -1, r.most: 1} {
		if _, err := try(end, past); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "Options."+path+":") {
			t.Errorf("%s just past %v gave %v", path, end, err)
		}
	}
}

func fieldAt(options any, path string) reflect.Value {
	field := reflect.ValueOf(options)
	for name := range strings.SplitSeq(path, ".") {
		field = reflect.Indirect(field).FieldByName(name)
	}
	return field
}

func TestDisableSwitchesOffJustWhatItNames(t *testing.T) {
	for disabled := range AllProtections + 1 {
		o := everyProtection()
		o.NotFoundTTL, o.Early.Mode, o.Disable = time.Second, EarlyLogical, disabled
		// A guard that is switched off is none that the store could rule out.
		if err := o.validate(&StoreOptions{NoBloomGuards: disabled&BloomGuard != 0, NoLocalTiers: true}); err != nil {
			t.Fatal(err)
		}
		for protection, off := range map[Protection]bool{
			BloomGuard: o.Bloom == nil, EarlyExpiration: o.Early.Mode == EarlyOff, Jitter: o.Jitter == 0, NotFoundCaching: o.NotFoundTTL == 0,
		} {
			if off != (disabled&protection != 0) {
				t.Errorf("with %05b disabled, %05b is off: %v", disabled, protection, off)
			}
		}
	}
}

func TestStoreRefusesJustWhatItHasRuledOut(t *testing.T) {
	for _, store := range []StoreOptions{{}, {NoBloomGuards: true}, {NoLocalTiers: true}, {NoBloomGuards: true, NoLocalTiers: true}} {
		for disabled := range AllProtections + 1 {
			guarded, tiered, both := everyProtection(), &Options[string, string]{Name: "c", LocalEntries: 1}, everyProtection()
			both.LocalEntries, both.LocalBytes = 1, 1
			badGuard := store.NoBloomGuards && disabled&BloomGuard == 0
			for o, refused := range map[*Options[string, string]]bool{guarded: badGuard, tiered: store.NoLocalTiers, both: badGuard || store.NoLocalTiers} {
				o.Disable = disabled
				if err := o.validate(&store); (err != nil) != refused {
					t.Errorf("on %+v, %+v gave %v", store, o, err)
				}
			}
		}
	}
}

func TestOptionsThatAreSetKeepTheirValuesBesideEachOther(t *testing.T) {
	store := StoreOptions{
		Namespace: "n", Timeout: time.Hour, LeaseTTL: time.Second, MarkTTL: 50 * time.Millisecond, ReplicaLag: 20 * time.Minute, SwitchTime: time.Millisecond,
		MaxLoads: 5, MaxQueuedLoads: 4, Workers: 7, MaxQueuedTasks: 2, MaxBacklog: 1, NoFailoverFence: true,
	}
	validStore := store
	if err := validStore.validate(); err != nil || !reflect.DeepEqual(validStore, store) {
		t.Errorf("%+v became %+v; error %v", store, validStore, err)
	}
	cache := Options[string, string]{
		Name: "c", TTL: time.Second, Jitter: 0.5, NotFoundTTL: time.Hour, LoadTimeout: time.Minute, MaxWait: 2 * time.Hour, ProcessOnly: true,
		MaxValueBytes: 100, LocalEntries: 20, LocalBytes: 10, Early: Early{EarlyLogical, 0.1, 3 * time.Hour, 4 * time.Hour, 5 * time.Minute},
	}
	validCache := cache
	if err := validCache.validate(&store); err != nil || !reflect.DeepEqual(validCache, cache) {
		t.Errorf("%+v became %+v; error %v", cache, validCache, err)
	}
	cache.Early.StaleFor = 0
	if err := cache.validate(&store); err != nil || cache.Early.StaleFor != cache.TTL {
		t.Errorf("StaleFor is %v under a TTL of %v; error %v", cache.Early.StaleFor, cache.TTL, err)
	}
}

// Any other byte could make one cache's keys match another's, or those of tags.
func TestNameHasOnlyLettersDigitsAndThreeMarks(t *testing.T) {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."
	for b := range 256 {
		text := string([]byte{byte(b)})
		for _, name := range []string{text, text + "a", "a" + text + "a", strings.Repeat("a", 63) + text} {
			ofStore, ofCache := (&StoreOptions{Namespace: name}).validate(), (&Options[string, string]{Name: name}).validate(&StoreOptions{})
			if want := strings.Contains(allowed, text); (ofStore == nil) != want || (ofCache == nil) != want {
				t.Errorf("%q gave %v and %v", name, ofStore, ofCache)
			}
		}
	}
}

func TestFilterMayTakeUpToItsLimit(t *testing.T) {
	o := everyProtection().Bloom
	o.FalsePositiveRate = 0.5
	o.ExpectedKeys = 1_488_522_235 // 256 MiB, at 1/ln 2 bits for each
	if err := o.validate(); err != nil {
		t.Error(err)
	}
	o.ExpectedKeys++
	if err := o.validate(); err == nil || !strings.Contains(err.Error(), "over 256 MiB") {
		t.Errorf("one key more gave %v", err)
	}
}

func TestNameKeepsItsFirstTypesAndItsShareOfTheLoads(t *testing.T) {
	type row struct{}
	first := reflect.TypeFor[row]()
	namesake := func() reflect.Type {
		type row struct{}
		return reflect.TypeFor[row]()
	}()
	s := &Store{names: map[string]named{}, limit: work.NewLimit(1, 1)}
	share, _ := s.claimName("c", first, first)
	for _, other := range []reflect.Type{namesake, reflect.PointerTo(first), reflect.TypeFor[any]()} {
		for _, types := range [][2]reflect.Type{{first, other}, {other, first}, {other, other}} {
			if _, err := s.claimName("c", types[0], types[1]); !errors.Is(err, ErrInvalid) {
				t.Errorf("%v gave %v", types, err)
			}
		}
	}
	again, _ := s.claimName("c", first, first)
	another, err := s.claimName("C", namesake, namesake)
	if again != share || another == share || err != nil {
		t.Errorf("the name had the share %p and has %p; another has %p, and the error %v", share, again, another, err)
	}
}

// The limit is locked, so that the first claim is held up halfway.
func TestNameGoesToOneOfTwoTypesThatClaimItAtOnce(t *testing.T) {
	s := &Store{names: map[string]named{}, limit: work.NewLimit(1, 1)}
	limit := (*sync.Mutex)(fieldAt(s.limit, "mu").Addr().UnsafePointer())
	limit.Lock()
	claims := make(chan error)
	for _, key := range []reflect.Type{reflect.TypeFor[string](), reflect.TypeFor[int]()} {
		go func() {
			_, err := s.claimName("c", key, reflect.TypeFor[string]())
			claims <- err
		}()
	}
	for range 1000 {
		runtime.Gosched()
	}
	limit.Unlock()
	if first, second := <-claims, <-claims; (first == nil) == (second == nil) {
		t.Errorf("the claims gave %v and %v", first, second)
	}
}

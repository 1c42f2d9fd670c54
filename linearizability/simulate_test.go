package linearizability

import (
	"math/rand/v2"
	"strconv"
)

// A workload is a seeded simulation of clients whose steps interleave at random.
type workload struct {
	ops, clients, keys int
	// aside selects commit-then-invalidate over a fenced cache, which is Fresh and no more.
	// Otherwise reads see the origin itself, which is Linearizable.
	aside bool
	// unstamped is the chance that a commit is not seen.
	unstamped float64
	// Chances, of an operation or of a write.
	writes, clears, deletes, unknown float64
}

var hotKeys = workload{ops: 1_000_000, clients: 64, keys: 100, writes: 0.2, clears: 0.00001, deletes: 0.1, unknown: 0.01}

type simulation struct {
	workload
	*rand.Rand
	rec           Recorder
	origin, cache map[string]string
	strays        []func() // commits that land after their callers gave up
}

func (w workload) run(seed uint64) History {
	s := simulation{workload: w, Rand: rand.New(rand.NewPCG(seed, 0)), origin: map[string]string{}, cache: map[string]string{}}
	zipf := rand.NewZipf(s.Rand, 2, 1, uint64(w.keys-1))
	steps := make([][]func(), w.clients)
	for begun, busy := 0, 0; begun < w.ops || busy > 0; {
		client := min(s.IntN(w.clients), s.IntN(w.clients)) // some clients are much slower than others
		switch {
		case len(steps[client]) > 0:
			steps[client][0]()
			if steps[client] = steps[client][1:]; len(steps[client]) == 0 {
				busy--
			}
		case begun < w.ops:
			begun, busy = begun+1, busy+1
			steps[client] = s.begin(client, "k"+strconv.FormatUint(zipf.Uint64(), 10), "v"+strconv.Itoa(begun))
		}
		if len(s.strays) > 0 && s.chance(0.01) {
			s.strays[0]()
			s.strays = s.strays[1:]
		}
	}
	return s.rec.Take()
}

func (s *simulation) chance(p float64) bool { return s.Float64() < p }

// begin starts an operation and returns its remaining steps.
func (s *simulation) begin(client int, key, value string) []func() {
	switch {
	case s.chance(s.clears):
		op := s.rec.Begin(client, Clear, "", "")
		return []func(){func() { clear(s.cache) }, func() { op.End(OK) }}
	case s.chance(s.writes):
		if s.chance(s.deletes) {
			value = Absent
		}
		return s.write(client, key, value)
	}
	op := s.rec.Begin(client, Read, key, "")
	return []func(){func() {
		var hit bool
		if value, hit = s.cache[key]; !hit || !s.aside {
			value = s.origin[key]
			s.cache[key] = value
		}
	}, func() { op.Got(value) }}
}

func (s *simulation) write(client int, key, value string) []func() {
	kind := Update
	if s.aside && s.chance(0.5) {
		kind = Write
	}
	op := s.rec.Begin(client, kind, key, value)
	unseen := func() { s.origin[key] = value }
	commit := func() {
		unseen()
		if !s.chance(s.unstamped) {
			op.Committed()
		}
	}
	invalidate := func() { delete(s.cache, key) }
	end := func() { op.End(OK) }
	switch {
	case s.chance(s.unknown):
		return [][]func(){
			{func() { op.End(Failed) }},
			{func() { op.End(Unknown) }},
			{func() { op.End(Unknown) }, func() { s.strays = append(s.strays, unseen) }},
			{commit},
			{commit, func() { op.End(Unknown) }},
		}[s.IntN(5)]
	case kind == Write:
		return []func(){commit, end, func() { op = s.rec.Begin(client, Invalidate, key, "") }, invalidate, end}
	}
	return []func(){commit, invalidate, end}
}

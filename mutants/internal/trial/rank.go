package trial

import (
	"cmp"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/resicache/resicache-go/mutants/internal/seed"
)

// A Ranker orders tests by their chance of killing a mutant, for their cost. It learns from
// what they did to its neighbours. It is safe for concurrent use.
type Ranker struct {
	profiles []*Profile
	// focus is high if a test reaches mutants of a file that few other tests reach. Its mean is about 1.
	focus map[inFile]float64

	mu     sync.Mutex
	kills  map[inFile][]int // the offsets of the mutants
	misses map[inFile]int
}

type inFile struct {
	Test
	file string
}

// near is the distance, in bytes, at which a kill of one mutant says half as much about another.
const near = 150

// NewRanker returns a ranker that knows of no kill yet.
func NewRanker(profiles []*Profile, edits []seed.Edit) *Ranker {
	r := &Ranker{profiles: profiles, focus: map[inFile]float64{}, kills: map[inFile][]int{}, misses: map[inFile]int{}}
	mutantsIn := map[string]float64{}
	for _, e := range edits {
		mutantsIn[e.File]++
	}
	for _, e := range edits {
		reaching := r.Reaching(e)
		for _, p := range reaching {
			r.focus[inFile{p.Test, e.File}] += float64(len(profiles)) / float64(len(reaching)) / mutantsIn[e.File]
		}
	}
	return r
}

// Reaching returns the tests that reach a mutant.
func (r *Ranker) Reaching(e seed.Edit) []*Profile {
	return slices.DeleteFunc(slices.Clone(r.profiles), func(p *Profile) bool { return !p.Reaches(e.Name) })
}

// Broadest returns the test that reaches most mutants, or nil if there is none.
func Broadest(tests []*Profile) *Profile {
	if len(tests) == 0 {
		return nil
	}
	return slices.MaxFunc(tests, func(a, b *Profile) int { return len(a.Reached) - len(b.Reached) })
}

// Note learns from an attempt.
func (r *Ranker) Note(e seed.Edit, t Test, killed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := inFile{t, e.File}
	if killed {
		r.kills[key] = append(r.kills[key], e.At)
	} else {
		r.misses[key]++
	}
}

// Sort puts the most promising test first.
func (r *Ranker) Sort(e seed.Edit, tests []*Profile) {
	r.mu.Lock()
	defer r.mu.Unlock()
	worth := make(map[*Profile]float64, len(tests))
	for _, p := range tests {
		worth[p] = r.chance(e, p) / cost(p).Seconds()
	}
	slices.SortStableFunc(tests, func(a, b *Profile) int { return cmp.Compare(worth[b], worth[a]) })
}

// chance is a weight, and only compares with others.
func (r *Ranker) chance(e seed.Edit, p *Profile) float64 {
	key := inFile{p.Test, e.File}
	// A test that reaches few mutants is likely to be about each of them.
	weight := (1 + r.focus[key]) * 200 / float64(20+len(p.Reached))
	if p.Long() { // it tries many schedules
		weight *= 5
	}
	if IsOwn(p.Package, e) {
		weight *= 20
	}
	for _, at := range r.kills[key] {
		weight += 30 * near / float64(near+max(at-e.At, e.At-at))
	}
	return weight / float64(3+r.misses[key])
}

// cost prefers tests in virtual time: they never wait for a mutant, and their failures are not in doubt.
func cost(p *Profile) time.Duration {
	const process = 20 * time.Millisecond
	if p.Virtual {
		return process + p.CPU
	}
	return process + 2*p.CPU + p.Wall/20
}

// IsOwn reports whether a package is that of a mutant.
func IsOwn(pkg string, e seed.Edit) bool {
	dir := path.Dir(path.Join(seed.Core, e.File))
	return dir == pkg || e.IsLua() && path.Dir(dir) == pkg && path.Base(dir) == "lib"
}

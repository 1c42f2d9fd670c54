package trial

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resicache/resicache-go/mutants/internal/seed"
)

// A Profile is what a test does with no mutant. It serves only to choose and order tests,
// so one that is out of date can lose a kill, but never make one.
type Profile struct {
	Listed
	Ending    Ending
	CPU, Wall time.Duration
	// Slice is the limit of CPU time that it ran under. The profile of a long test is that of its beginning.
	Slice   time.Duration
	Virtual bool
	Reached []uint32 // the checksums of the mutants' names, in order
}

// Checksum stands for the name of a mutant.
func Checksum(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) }

// Long reports whether the test needs more than its slice.
func (p *Profile) Long() bool { return p.Ending == Stopped }

// Reaches reports whether a mutant could make a difference to the test.
func (p *Profile) Reaches(mutant string) bool {
	_, found := slices.BinarySearch(p.Reached, Checksum(mutant))
	return found
}

// surveyWall is the limit of a test that waits.
const surveyWall = 3 * time.Minute

// Survey runs each test once with no mutant, unless the journal has its profile. It leaves out,
// with a warning, those that fail or are skipped.
func Survey(ctx context.Context, b *seed.Bench, tests []Listed, known *Journal[*Profile], slice time.Duration, jobs int) ([]*Profile, error) {
	profiles := make([]*Profile, len(tests))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(jobs)
	for i, t := range tests {
		if p, found := known.Get(t.String()); found && p.Version == t.Version && (p.Ending == Passed || p.Long() && p.Slice == slice) {
			p.Listed = t
			profiles[i] = p
			continue
		}
		group.Go(func() (err error) {
			if profiles[i], err = profile(ctx, b, t, slice); err != nil {
				return err
			}
			return known.Put(t.String(), profiles[i])
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(profiles, func(p *Profile) bool {
		unusable := p.Ending != Passed && !p.Long()
		if unusable {
			fmt.Printf("LEFT OUT: %s, which ends as %q with no mutant\n", p.Test, p.Ending)
		}
		return unusable
	}), nil
}

func profile(ctx context.Context, b *seed.Bench, t Listed, slice time.Duration) (*Profile, error) {
	dir, err := os.MkdirTemp(b.Dir, "probes")
	if err != nil {
		return nil, err
	}
	log := filepath.Join(dir, "log")
	o, err := Run(ctx, b.Original(), t.Test, Options{CPU: slice, Wall: surveyWall, Env: []string{seed.ProbeEnv(log)}})
	if err != nil {
		return nil, err
	}
	reach, err := b.ReadReach(log)
	p := &Profile{Listed: t, Ending: o.Ending, CPU: o.CPU, Wall: o.Wall, Slice: slice, Virtual: reach.Virtual}
	for _, name := range reach.Mutants {
		p.Reached = append(p.Reached, Checksum(name))
	}
	slices.Sort(p.Reached)
	return p, errors.Join(err, os.RemoveAll(dir))
}

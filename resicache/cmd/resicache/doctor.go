package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
)

// grade is how much a finding matters.
type grade string

const (
	gradeOK   grade = "ok"
	gradeWarn grade = "warn" // a feature is off, or the promise has one of its documented limits
	gradeFail grade = "FAIL" // the cache cannot work here
)

// finding is the result of one check.
type finding struct {
	grade        grade
	text, advice string
}

func ok(text string) finding           { return finding{gradeOK, text, ""} }
func warn(text, advice string) finding { return finding{gradeWarn, text, advice} }
func fail(text, advice string) finding { return finding{gradeFail, text, advice} }

var errUnfit = errors.New("the cache cannot keep its promise here")

// doctor stops at the first check that fails, since the later ones would fail for the same reason.
func doctor(ctx context.Context, p process, args []string) error {
	flags, settings := newFlags(p, "doctor")
	rest, err := parseFlags(p, flags, args)
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		return mistakef("doctor takes only flags: give the address with -url")
	}
	settings.store.MarkTTL = scratchMarkTTL
	return settings.connect(ctx, func(ctx context.Context, s *session) error {
		scratch := newScratch(s)
		checks := []struct {
			name string
			run  func(context.Context) finding
		}{
			{"server", s.onEachPrimary(s.checkServer)},
			{"keys", s.onEachPrimary(s.checkKeyPatterns)},
			{"memory", s.onEachPrimary(checkMemory)},
			{"caching", scratch.checkCaching},
			{"writes", scratch.checkWrites},
			{"tags", scratch.checkTags},
			{"failover", s.onEachPrimary(s.checkFailover)},
			{"channels", scratch.checkChannels},
			{"clear", s.onEachPrimary(s.checkScan)},
			{"bloom", scratch.checkBloom},
		}
		warnings := 0
		for _, check := range checks {
			found := check.run(ctx)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			found.print(p.stdout, check.name)
			switch found.grade {
			case gradeFail:
				return errUnfit
			case gradeWarn:
				warnings++
			}
		}
		verdict := "The promise holds here"
		if settings.store.NoFailoverFence {
			verdict += ", except after a failover"
		}
		fmt.Fprintf(p.stdout, "%s (%s).\n", verdict, count(warnings, "warning"))
		return nil
	})
}

func (f finding) print(to io.Writer, check string) {
	fmt.Fprintf(to, "%-4s  %-8s  %s\n", f.grade, check, f.text)
	if f.advice != "" {
		fmt.Fprintf(to, "%16s%s\n", "", f.advice)
	}
}

// onEachPrimary gives the first failure, or else the first warning, or else the first finding.
func (s *session) onEachPrimary(check func(context.Context, primary) finding) func(context.Context) finding {
	return func(ctx context.Context) finding {
		first := map[grade]finding{}
		for _, p := range s.primaries {
			found := check(ctx, p)
			if s.cluster && found.grade != gradeOK {
				found.text = p.Options().Addr + ": " + found.text
			}
			if _, seen := first[found.grade]; !seen {
				first[found.grade] = found
			}
		}
		return cmp.Or(first[gradeFail], first[gradeWarn], first[gradeOK])
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

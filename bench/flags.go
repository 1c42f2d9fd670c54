package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/resicache/resicache-go/bench/internal/rows"
	"github.com/resicache/resicache-go/internal/speed"
)

type options struct {
	run                    speed.Run
	rows, contenders       regexp.Regexp
	goals, list            bool
	save                   bool
	root                   string
	cpuProfile, memProfile string
}

func parseFlags(args []string, out io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(out)
	all := regexp.MustCompile("")
	flags.TextVar(&o.rows, "rows", all, "run the rows whose id matches this `regexp`")
	flags.BoolVar(&o.goals, "goals", false, "run only the rows of the goals table")
	flags.TextVar(&o.contenders, "contenders", all, "run the contenders whose name matches this `regexp`")
	flags.IntVar(&o.run.Rounds, "rounds", speed.MinRounds, "rounds for each contender")
	flags.DurationVar(&o.run.Round, "round", 350*time.Millisecond, "length of a round; half of it outside the goals table")
	flags.Float64Var(&o.run.Scale, "scale", 1, "multiplies the counts of keys and reads, for a quick trial")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile, from the first round on, to this `file`")
	flags.StringVar(&o.memProfile, "memprofile", "", "write a profile of all allocations to this `file`")
	flags.BoolVar(&o.list, "list", false, "list the rows, and run none")
	flags.BoolVar(&o.save, "save", false, "save the rows in the record, beside the others (default: only for a whole run)")
	flags.StringVar(&o.root, "root", "..", "the repository's root, which has the record")
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	someContenders, chosen := o.contenders.String() != "", false
	flags.Visit(func(f *flag.Flag) { chosen = chosen || f.Name == "save" })
	if !chosen {
		o.save = !o.goals && o.rows.String()+o.cpuProfile+o.memProfile == "" && !someContenders && !o.run.Trial()
	}
	switch {
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.run.Rounds < 1 || o.run.Round <= 0:
		err = errors.New("-rounds and -round must be positive")
	case !(o.run.Scale > 0 && o.run.Scale <= 1):
		err = errors.New("-scale must be over 0, and at most 1")
	case o.save && someContenders:
		err = errors.New("-save needs all contenders: figures compare only within one run")
	}
	return o, err
}

func (o options) selected() ([]rows.Row, error) {
	selected := slices.DeleteFunc(rows.All(), func(r rows.Row) bool {
		return !o.rows.MatchString(r.ID) || o.goals && r.Section != speed.GoalSection
	})
	if len(selected) == 0 {
		return nil, errors.New("-rows matches no row: see -list")
	}
	return selected, nil
}

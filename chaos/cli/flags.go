package cli

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/report"
	"github.com/resicache/resicache-go/chaos/server"
)

type settings struct {
	chaos.Options
	subjects       []chaos.Subject
	scenarios      string
	servers, image string
	list           bool
}

const usage = `Usage: %[1]s [flags]
       %[1]s COMMAND [flags]

Starts Redis servers of its own on loopback, runs caches against them under faults, and checks what they returned.
Exit status: 0 passed, 1 a promise was violated, 2 bad flags or no servers, 3 inconclusive, 130 interrupted.

Commands, each with its own -h:
%[2]s
Flags:
`

// suiteFlags are those of a run of the suite, whatever its subjects.
func suiteFlags(s *settings) *flag.FlagSet {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.StringVar(&s.scenarios, "scenario", "*", "the scenarios to run: `names` or patterns, separated by commas; soak and 100-restarts run only when named")
	flags.Uint64Var(&s.Seed, "seed", 0, "fixes the workload and the choice of faults (default: random)")
	flags.DurationVar(&s.Duration, "duration", 1500*time.Millisecond, "how long each scenario keeps up its faults")
	flags.IntVar(&s.MinOps, "min-ops", 0, "a scenario with fewer successful operations is inconclusive")
	flags.IntVar(&s.Parallel, "parallel", 0, "how many scenarios run at once (default: 4 for each CPU, or 1 for a service; up to 12)")
	flags.StringVar(&s.servers, "servers", "auto", "docker, process, miniredis, or auto for the first of them that works")
	flags.StringVar(&s.image, "image", os.Getenv("RESICACHE_REDIS_IMAGE"), "the Redis or Valkey image; implies -servers docker (default: the official Redis 8)")
	flags.StringVar(&s.Dir, "out", "out/chaos", "the `directory` for report.html, report.json, junit.xml and histories")
	flags.BoolVar(&s.list, "list", false, "list the subjects and scenarios, and run nothing")
	return flags
}

// rerun makes lines that start with what choose gives for a subject, and repeat the flags that bear on a result.
func rerun(flags *flag.FlagSet, choose func(subject string) string) func(subject, scenario string, seed uint64) string {
	var repeated string
	flags.Visit(func(f *flag.Flag) {
		if slices.Contains([]string{"duration", "min-ops", "servers", "image"}, f.Name) {
			repeated += " -" + f.Name + " " + f.Value.String()
		}
	})
	return func(subject, scenario string, seed uint64) string {
		return fmt.Sprintf("%s -scenario %s -seed %d%s", choose(subject), scenario, seed, repeated)
	}
}

func (c Command) parse(args []string, stderr io.Writer) (s settings, err error) {
	flags := suiteFlags(&s)
	subjects := flags.String("subject", cmp.Or(c.Default, "*"), "the caches to test: `names` or patterns, separated by commas")
	operands, err := parseFlags(flags, fmt.Sprintf(usage, c.Name, c.subcommandList()), args, stderr)
	if err != nil {
		return s, err
	}
	if len(operands) > 0 {
		return s, fmt.Errorf("unexpected argument %q; name scenarios with -scenario (-h lists the commands)", operands[0])
	}
	s.Rerun = rerun(flags, func(subject string) string { return c.Name + " -subject " + subject })
	for pattern := range strings.SplitSeq(*subjects, ",") {
		found := false
		for _, subject := range c.Subjects {
			if match, _ := path.Match(pattern, subject.Name); match { // a malformed pattern matches nothing
				found = true
				if !slices.ContainsFunc(s.subjects, func(chosen chaos.Subject) bool { return chosen.Name == subject.Name }) {
					s.subjects = append(s.subjects, subject)
				}
			}
		}
		if !found {
			return s, fmt.Errorf("no subject matches %q (-list shows them)", pattern)
		}
	}
	return s, nil
}

func (c Command) launcher(ctx context.Context, s settings, stderr io.Writer) (server.Launcher, error) {
	if s.servers == "auto" && s.image != "" {
		s.servers = "docker"
	}
	switch {
	case s.servers == "process":
		return server.Processes{}, nil
	case s.servers == "miniredis":
		return server.Miniredis{}, nil
	case s.servers == "docker" && c.Docker != nil:
		return c.Docker(s.image), nil
	case s.servers == "docker":
		return nil, errors.New("this command was built without Docker")
	case s.servers != "auto":
		return nil, fmt.Errorf("-servers %q is none of auto, docker, process and miniredis", s.servers)
	}
	candidates := []server.Launcher{server.Processes{}, server.Miniredis{}}
	if c.Docker != nil {
		candidates = slices.Insert(candidates, 0, c.Docker(""))
	}
	launcher, err := server.FirstWorking(ctx, candidates...)
	if launcher == nil {
		return nil, err
	}
	if err != nil {
		fmt.Fprintf(stderr, "Running the servers as %v, because:\n%v\n\n", launcher, err)
	}
	return launcher, nil
}

func (c Command) list(stdout io.Writer) error {
	w := tabwriter.NewWriter(stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "SUBJECT\tCLAIMS")
	for _, s := range c.Subjects {
		fmt.Fprintf(w, "%s\t%s\n", s.Name, s.Claims)
	}
	fmt.Fprintln(w, "\nSCENARIO\tAIMS AT\tFAULT")
	for _, s := range chaos.Scenarios() {
		fmt.Fprintf(w, "%s\t%s\t%s\n", s.Name, report.Join(s.Aims), s.Fault)
	}
	return w.Flush()
}

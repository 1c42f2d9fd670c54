// Command runner model-checks every config in specs/tla with TLC. It fails on
// any result that a config does not expect. It saves each run in the record "specs".
//
// Run it from the repository's root, as `make tla` does.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"syscall"

	"github.com/resicache/resicache-go/internal/tla"
)

type options struct {
	deep, changed bool
	only          *regexp.Regexp
	jobs          int
}

// selects takes a config's variants along with it.
func (o options) selects(c tla.Config) bool {
	return c.Deep() == o.deep && (o.only.MatchString(c.Name) || o.only.MatchString(c.Parent()))
}

func main() {
	o := options{only: regexp.MustCompile("")}
	flag.BoolVar(&o.deep, "deep", false, "run the deep-* configs instead of the others")
	flag.BoolVar(&o.changed, "changed", false, "skip configs whose recorded run is of the same text, comments aside")
	flag.IntVar(&o.jobs, "jobs", min(runtime.NumCPU(), 4), "how many TLC processes run at once")
	flag.Func("only", "run only the configs whose Spec/name matches this `regexp`", func(text string) (err error) {
		o.only, err = regexp.Compile(text)
		return err
	})
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	jar, err := findJar(ctx)
	if err == nil {
		err = check(ctx, ".", o, tlc{jar}.run, os.Stdout)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "tla:", err)
		os.Exit(1)
	}
}

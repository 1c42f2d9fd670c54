// Command resicache checks a Redis server for ResiCache, looks at entries, and
// invalidates them so that local tiers are told. docs/inspecting.md is its manual.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9/logging"
)

const usage = `Usage:
  resicache doctor     [flags]                       say what the server and the user allow, and what to change
  resicache inspect    [flags] -cache NAME KEY...    show entries, without their values
  resicache inspect    [flags] -tags TAG...          show tags
  resicache invalidate [flags] -cache NAME [KEY...]  invalidate keys, in Redis and in every local tier
  resicache invalidate [flags] -tags [TAG...]        invalidate every value that has one of the tags

With no key or tag, invalidate reads one from each line of standard input.
The address is in -url or $RESICACHE_URL. "resicache COMMAND -h" lists the flags.
`

// The exit statuses.
const (
	exitOK      = 0
	exitFailed  = 1
	exitMistake = 2
)

// process is what a command has from the operating system.
type process struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string
}

// mistake is an error in what the user typed. Nothing has been changed.
type mistake struct{ error }

func mistakef(format string, args ...any) error { return mistake{fmt.Errorf(format, args...)} }

func main() {
	logging.Disable() // go-redis would print each failed dial
	os.Exit(run(context.Background(), process{os.Stdin, os.Stdout, os.Stderr, os.Getenv}, os.Args[1:]))
}

func run(ctx context.Context, p process, args []string) int {
	err := dispatch(ctx, p, args)
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return exitOK
	}
	fmt.Fprintln(p.stderr, "resicache:", explain(err))
	if _, ok := errors.AsType[mistake](err); ok {
		return exitMistake
	}
	return exitFailed
}

func dispatch(ctx context.Context, p process, args []string) error {
	if len(args) == 0 {
		return mistakef("no command\n%s", usage)
	}
	switch args[0] {
	case "doctor":
		return doctor(ctx, p, args[1:])
	case "inspect":
		return inspect(ctx, p, args[1:])
	case "invalidate":
		return invalidate(ctx, p, args[1:])
	case "help", "-h", "-help", "--help":
		fmt.Fprint(p.stdout, usage)
		return nil
	}
	// The argument is not repeated: it may be a URL with a password.
	return mistakef("the first argument must be a command\n%s", usage)
}

// parseFlags returns the arguments that follow the flags.
func parseFlags(p process, flags *flag.FlagSet, args []string) ([]string, error) {
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprintf(p.stdout, "Flags of resicache %s:\n", flags.Name())
		flags.SetOutput(p.stdout)
		flags.PrintDefaults()
		return nil, err
	}
	if err != nil {
		return nil, mistakef("%w; -h lists the flags, and -- ends them", err)
	}
	if slices.Contains(args[:len(args)-flags.NArg()], "--") {
		return flags.Args(), nil
	}
	// A late -url would pass for a key, and the keys would go to the server of the environment.
	for _, arg := range flags.Args() {
		name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if strings.HasPrefix(arg, "-") && flags.Lookup(name) != nil {
			return nil, mistakef("the flag -%s must come before the other arguments", name)
		}
	}
	return flags.Args(), nil
}

// explain is an error's text without the library's name.
func explain(err error) string { return strings.ReplaceAll(err.Error(), "resicache: ", "") }

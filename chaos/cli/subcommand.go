package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A subcommand is chosen by the first argument. Without one, the command runs the suite on its subjects.
type subcommand struct {
	name    string
	summary string
	// run gets the arguments after the name, and returns the exit status. Its caller prints the error.
	run func(ctx context.Context, args []string, stdout, stderr io.Writer) (int, error)
}

func (c Command) subcommands() []subcommand {
	return []subcommand{
		{"service", "runs the suite on an HTTP service in any language, which a config file describes", c.service},
		{"proxy", "puts one fault between your own client and a Redis on loopback", c.proxy},
		{"check", "checks a JSON Lines history from anywhere", c.check},
	}
}

func (c Command) dispatch(ctx context.Context, args []string, stdout, stderr io.Writer) (int, error) {
	all := c.subcommands()
	chosen := slices.IndexFunc(all, func(s subcommand) bool { return len(args) > 0 && args[0] == s.name })
	if chosen < 0 {
		return c.run(ctx, args, stdout, stderr)
	}
	return all[chosen].run(ctx, args[1:], stdout, stderr)
}

// subcommandList is for the usage text.
func (c Command) subcommandList() string {
	var list strings.Builder
	for _, s := range c.subcommands() {
		fmt.Fprintf(&list, "  %-8s %s\n", s.name, s.summary)
	}
	return list.String()
}

// parseFlags returns the arguments that are not flags, which may stand anywhere among them.
// For -h it prints usage and the flags, and returns flag.ErrHelp, which Command.Run takes for success.
func parseFlags(flags *flag.FlagSet, usage string, args []string, stderr io.Writer) (operands []string, err error) {
	flags.SetOutput(io.Discard) // the error is printed once, by the caller
	for {
		err := flags.Parse(args)
		if errors.Is(err, flag.ErrHelp) {
			fmt.Fprint(stderr, usage)
			flags.SetOutput(stderr)
			flags.PrintDefaults()
			return nil, err
		}
		if err != nil {
			return nil, fmt.Errorf("%w (-h lists the flags)", err)
		}
		if flags.NArg() == 0 {
			return operands, nil
		}
		operands = append(operands, flags.Arg(0))
		args = flags.Args()[1:]
	}
}

package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
)

const proxyUsage = `Usage: %[1]s proxy -upstream ADDRESS -fault FAULT [flags]

Forwards connections to a Redis on loopback, and applies a fault to the commands that meet every
condition given. It prints its address, and then a line for each fault, until Ctrl-C or -for.

  %[1]s proxy -upstream 127.0.0.1:6379 -listen 127.0.0.1:6380 -fault latency -delay 200ms -command SET

Faults: %[2]s.
Exit status: 0 the fault fired, 2 bad flags, 3 it never fired.

`

var errNeverFired = errors.New("the fault never fired")

type proxySettings struct {
	upstream, listen string
	lasts            time.Duration
	seed             uint64
	rule             proxy.Rule
}

func (s *proxySettings) flags() *flag.FlagSet {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.StringVar(&s.upstream, "upstream", "", "the `address` of the Redis, on loopback")
	flags.StringVar(&s.listen, "listen", "", "the loopback `address` for clients (default: a free port)")
	flags.DurationVar(&s.lasts, "for", 0, "end after this long (default: at Ctrl-C)")
	flags.Uint64Var(&s.seed, "seed", 0, "fixes the choices of -probability (default: random)")
	flags.StringVar((*string)(&s.rule.Fault), "fault", "", "the `name` of the fault")
	flags.DurationVar(&s.rule.Delay, "delay", 0, "how long the fault holds a command or a reply, or keeps a connection silent")
	flags.Func("reply", "a `string` of the array that the fault substitute answers with; repeat it for more", func(text string) error {
		s.rule.Reply = append(s.rule.Reply, text)
		return nil
	})
	flags.StringVar(&s.rule.Command, "command", "", "only the command of this `name`")
	flags.StringVar(&s.rule.Key, "key", "", "only commands that name this `key`")
	flags.StringVar(&s.rule.KeyPrefix, "key-prefix", "", "only commands that name a key with this `prefix`")
	flags.StringVar(&s.rule.ScriptName, "script", "", "only the script whose first line is \"-- `name`\", once its source has passed the proxy")
	flags.StringVar(&s.rule.ScriptSHA, "script-sha", "", "only the script with this `SHA-1`")
	flags.BoolVar(&s.rule.Subscribed, "subscribed", false, "only connections that have a subscription")
	flags.IntVar(&s.rule.Skip, "skip", 0, "let this many matches pass first")
	flags.Float64Var(&s.rule.Probability, "probability", 1, "then fire on each with this chance")
	flags.IntVar(&s.rule.Times, "times", 0, "and stop firing after this many (default: never)")
	return flags
}

// ruleFlags turns the fields that package proxy names in its errors into flags.
var ruleFlags = strings.NewReplacer("Rule.Fault", "-fault", "Rule.Delay", "-delay", "Rule.Reply", "-reply", "Rule.ScriptSHA", "-script-sha",
	"Rule.Command", "-command", "Rule.Skip", "-skip", "Rule.Times", "-times", "; match a subcommand with When", "")

func (c Command) parseProxy(args []string, stderr io.Writer) (s proxySettings, err error) {
	faults := strings.ReplaceAll(strings.Trim(fmt.Sprint(proxy.Faults()), "[]"), " ", ", ")
	operands, err := parseFlags(s.flags(), fmt.Sprintf(proxyUsage, c.Name, faults), args, stderr)
	switch {
	case err != nil:
		return s, err
	case len(operands) > 0:
		return s, fmt.Errorf("unexpected argument %q (-h lists the flags)", operands[0])
	case s.upstream == "" || s.rule.Fault == "":
		return s, errors.New("proxy needs -upstream and -fault (-h lists the faults)")
	case !(s.rule.Probability > 0 && s.rule.Probability <= 1): // to a Rule, 0 means always
		return s, errors.New("-probability must be above 0, and at most 1")
	case s.lasts < 0:
		return s, errors.New("-for must not be negative")
	}
	if s.seed == 0 {
		s.seed = 1 + rand.Uint64N(1e9)
	}
	return s, nil
}

func (c Command) proxy(ctx context.Context, args []string, stdout, stderr io.Writer) (int, error) {
	s, err := c.parseProxy(args, stderr)
	if err != nil {
		return ExitUsage, err
	}
	var printing sync.Mutex
	say := func(words ...any) {
		printing.Lock()
		defer printing.Unlock()
		fmt.Fprintln(stdout, words...)
	}
	p := proxy.New(proxy.Options{Seed: s.seed, OnFault: func(e proxy.Event) {
		say(time.Now().Format("15:04:05.000"), e.Fault, "of", fmt.Sprintf("%q", strings.TrimSpace(e.Command+" "+e.Script)))
	}})
	defer p.Close()
	active, err := p.Add(s.rule)
	if err != nil {
		return ExitUsage, errors.New(ruleFlags.Replace(err.Error()))
	}
	addr, err := s.open(p)
	if err != nil {
		return ExitUsage, err
	}
	say("listening on", addr, "for", s.upstream, "with seed", s.seed)
	s.wait(ctx)
	say("faults fired:", active.Fired())
	if active.Fired() == 0 {
		return ExitInconclusive, errNeverFired
	}
	return ExitPassed, nil
}

func (s proxySettings) open(p *proxy.Proxy) (addr string, err error) {
	if s.listen == "" {
		return p.Listen(s.upstream)
	}
	return p.ListenOn(s.listen, s.upstream)
}

func (s proxySettings) wait(ctx context.Context) {
	var over <-chan time.Time
	if s.lasts > 0 {
		over = time.After(s.lasts)
	}
	select {
	case <-ctx.Done():
	case <-over:
	}
}

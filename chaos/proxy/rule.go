package proxy

import (
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Rule aims a Fault. A command matches if it meets every condition that is set, so a rule with
// none matches everything, handshakes included. Rules are tried in the order of their adding, and
// the first that fires is the only one.
type Rule struct {
	Fault Fault
	// Delay is explained at each Fault. Removing the rule cuts it short.
	Delay time.Duration
	// Reply is the array of strings with which Substitute answers.
	Reply []string

	Command    string // the name, in any case
	Key        string // one of Command.Keys is this
	KeyPrefix  string // one of Command.Keys starts with this
	ScriptSHA  string // EVAL or EVALSHA of the script with this SHA-1, in hex
	ScriptName string // likewise, by Command.ScriptName
	Upstream   string // sent to this server
	Subscribed bool   // on a connection that has a subscription
	// When is asked last, from many goroutines. It must not call Heal, Remove or Close.
	When func(*Command) bool

	Skip        int     // let this many matches pass first
	Probability float64 // then fire on each with this chance; 0 means always
	Times       int     // and stop after this many firings; 0 means never
}

// normalized validates r, and spells its conditions as commands are spelled.
func (r Rule) normalized() (Rule, error) {
	sha, err := hex.DecodeString(r.ScriptSHA)
	switch {
	case !slices.Contains(Faults(), r.Fault):
		return r, fmt.Errorf("proxy: Rule.Fault %q is none of %v", r.Fault, Faults())
	case r.Delay < 0 || r.Delay == 0 && r.Fault.needsDelay():
		return r, fmt.Errorf("proxy: Rule.Delay must be positive for %s", r.Fault)
	case r.Delay > 0 && !r.Fault.takesDelay():
		return r, fmt.Errorf("proxy: Rule.Delay has no meaning for %s", r.Fault)
	case len(r.Reply) > 0 && r.Fault != Substitute:
		return r, fmt.Errorf("proxy: Rule.Reply has no meaning for %s", r.Fault)
	case r.ScriptSHA != "" && (err != nil || len(sha) != sha1.Size):
		return r, errors.New("proxy: Rule.ScriptSHA must be 40 hex digits")
	case strings.ContainsAny(r.Command, " \t"):
		return r, errors.New("proxy: Rule.Command must be one word; match a subcommand with When")
	case r.Skip < 0 || r.Times < 0:
		return r, errors.New("proxy: Rule.Skip and Rule.Times must not be negative")
	case !(r.Probability >= 0 && r.Probability <= 1):
		return r, errors.New("proxy: Rule.Probability must be from 0 to 1")
	}
	r.Command, r.ScriptSHA = strings.ToUpper(r.Command), strings.ToLower(r.ScriptSHA)
	r.Reply = slices.Clone(r.Reply)
	r.Probability = cmp.Or(r.Probability, 1)
	if r.Upstream == "" {
		return r, nil
	}
	if r.Upstream, err = loopback(r.Upstream); err != nil {
		return r, fmt.Errorf("proxy: upstream: %w", err)
	}
	return r, nil
}

func (r *Rule) matches(c *Command) bool {
	return r.Fault.actsOn(c, r.Command != "") &&
		(r.Command == "" || r.Command == c.Name) &&
		(r.Upstream == "" || r.Upstream == c.Upstream) &&
		(!r.Subscribed || c.Subscribed) &&
		(r.ScriptSHA == "" || r.ScriptSHA == c.ScriptSHA()) &&
		(r.ScriptName == "" || r.ScriptName == c.ScriptName()) &&
		(r.Key == "" && r.KeyPrefix == "" || r.matchesKey(c)) &&
		(r.When == nil || r.When(c))
}

func (r *Rule) matchesKey(c *Command) bool {
	for key := range c.Keys() {
		if (r.Key == "" || r.Key == string(key)) && len(key) >= len(r.KeyPrefix) && string(key[:len(r.KeyPrefix)]) == r.KeyPrefix {
			return true
		}
	}
	return false
}

func (r *Rule) deliversLate() bool {
	return r.Fault == DeliverLate || r.Fault == Duplicate && r.Delay > 0
}

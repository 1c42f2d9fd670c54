package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// trials use each command that the scripts and the lookups need, on a key that does not exist.
// None makes the key: those that would have an argument that Redis refuses, after it has checked the ACL.
var trials = []string{
	"get KEY", "mget KEY", "getrange KEY 0 0", "strlen KEY", "pttl KEY", "time",
	"set KEY v xx", "setrange KEY -1 v", "del KEY", "pexpire KEY 1",
	"getbit KEY 0", "setbit KEY 0 2", "bitop and KEY KEY",
	"hget KEY f", "hmget KEY f", "hgetall KEY", "hset KEY f v odd", "hdel KEY f", "hincrby KEY f x",
	"eval return 1 KEY", "evalsha 0 1 KEY",
}

// diagnose says why a call of the library failed. It prefers Health to the call's error, which may be only an open breaker.
func (s *session) diagnose(ctx context.Context, err error) (cause, advice string) {
	health := s.store.Health()
	switch {
	case health.Permissions != nil:
		// Within a script, Redis 7.0 does not say which command it denies.
		if rules := s.missingRules(ctx); rules != nil {
			return "Redis denies commands that the cache needs", fmt.Sprintf("Allow %s, on ~%s:*.", strings.Join(rules, " "), s.namespace())
		}
		return explain(health.Permissions), ""
	case health.Routing != nil:
		return explain(health.Routing), "This command has the flags -cluster and -no-failover-fence for that."
	case health.FailoverFence != nil && !s.settings.store.NoFailoverFence:
		return explain(health.FailoverFence), ""
	}
	return explain(cmp.Or(health.Redis, err)), ""
}

// diagnosed is diagnose for a command that ends with the failure.
func (s *session) diagnosed(ctx context.Context, what string, err error) error {
	cause, advice := s.diagnose(ctx, err)
	return fmt.Errorf("%s: %s", what, strings.TrimSpace(cause+"\n"+advice))
}

// missingRules returns the ACL rule of each trial that some primary denies.
func (s *session) missingRules(ctx context.Context) (rules []string) {
	for _, p := range s.primaries {
		key := s.unusedKey(p)
		for _, trial := range trials {
			var args []any
			for word := range strings.FieldsSeq(strings.ReplaceAll(trial, "KEY", key)) {
				args = append(args, word)
			}
			rule := fmt.Sprint("+", args[0])
			if redis.IsPermissionError(p.Do(ctx, args...).Err()) && !slices.Contains(rules, rule) {
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

// unusedKey returns a key on a primary, of a cache that nobody has.
func (s *session) unusedKey(p primary) string {
	return fmt.Sprintf("%s:%s:{%d}", s.namespace(), rand.Text(), p.hashTag)
}

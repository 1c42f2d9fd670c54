package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/blackbox"
)

const serviceUsage = `Usage: %s service FILE [flags]

Starts several instances of your service, each with a Redis address of its own, writes and reads through
its HTTP API under faults, and checks what it returned. FILE is YAML, and at the least says:

  start: python3 app.py     # serves on $PORT, and uses the Redis at $REDIS_URL
  write:
    request: PUT /products/$key
    json: {price: $value}
  reads:
    product: GET /products/$key

Exit status: 0 passed, 1 a promise was violated, 2 a mistake in the setup, 3 inconclusive, 130 interrupted.

`

func (c Command) service(ctx context.Context, args []string, stdout, stderr io.Writer) (int, error) {
	var s settings
	flags := suiteFlags(&s)
	files, err := parseFlags(flags, fmt.Sprintf(serviceUsage, c.Name), args, stderr)
	if err != nil {
		return ExitUsage, err
	}
	if len(files) != 1 {
		return ExitUsage, errors.New("service takes one config file (-h shows one)")
	}
	subject, err := blackbox.Load(files[0])
	if err != nil {
		return ExitUsage, err
	}
	c.Subjects = []chaos.Subject{subject}
	s.subjects = c.Subjects
	s.Rerun = rerun(flags, func(string) string { return c.Name + " service " + shellWord(files[0]) })
	return c.runSuite(ctx, s, stdout, stderr)
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Package blackbox makes a subject for the chaos suite from a config file, which says how to start an
// instance of an HTTP service, and which requests write a value and read it back. The service can be in any language.
//
// The requests name paths only. They go to the loopback port that the instance was given, through no proxy, and
// no redirect is followed. The file's commands run in a shell, so use only files that you would run as a script.
package blackbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/server"
)

const maxFileBytes = 64 << 10

// Load reads a config file. The error for a mistake in it starts with the file's name and the line.
func Load(path string) (chaos.Subject, error) {
	file, err := os.Open(path)
	if err != nil {
		return chaos.Subject{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return chaos.Subject{}, err
	}
	if len(text) > maxFileBytes {
		return chaos.Subject{}, fmt.Errorf("%s is over %d KiB, too large for a config file", path, maxFileBytes>>10)
	}
	c, wrong := parse(text)
	if wrong != nil {
		return chaos.Subject{}, fmt.Errorf("%s:%d: %s", path, wrong.line, wrong.text)
	}
	if c.dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return chaos.Subject{}, err
	}
	return c.complete(), nil
}

var settingNames = strings.NewReplacer(
	"Subject.Limits.FailoverWindow", "`failover_window`",
	"Subject.Limits.ReadTime", "`read_time`",
	"Subject.Limits.PeerLease", "`peer_lease`",
	"Subject.LocalTier", "`local_tier`",
	"Subject.Unsupported", "`unsupported`",
	"Subject.Waives", "`waives`",
	"Env.Options.Username", "$REDIS_URL, or with $REDIS_USERNAME and $REDIS_PASSWORD",
	"Env.RedisAddr", "$REDIS_URL",
)

// complete adds to the file's settings what every black box has.
func (c *config) complete() chaos.Subject {
	subject := c.subject
	subject.Start, subject.Prepare, subject.SettingNames = c.startInstance, c.prepare, settingNames
	// A Sentinel or a Cluster would tell the instance of addresses that lead past its proxy.
	subject.Topologies = []server.Topology{server.Standalone}
	// Only the suite's own process trusts the certificate that is made for the run.
	subject.Unsupported = append(subject.Unsupported, "tls-mixed-network")
	return subject
}

// prepare runs setup. What that leaves running, such as a database, lasts until teardown has run.
func (c *config) prepare(ctx context.Context, dir string) (cleanup func() error, err error) {
	setup, err := c.runToEnd(ctx, "setup", c.setup, dir)
	if err != nil {
		return nil, err
	}
	return func() error {
		teardown, err := c.runToEnd(context.WithoutCancel(ctx), "teardown", c.teardown, dir)
		return errors.Join(err, teardown(), setup())
	}, nil
}

// runToEnd waits for a command, if there is one. stop ends what the command has left running.
func (c *config) runToEnd(ctx context.Context, name, command, dir string) (stop func() error, err error) {
	nothing := func() error { return nil }
	if command == "" {
		return nothing, nil
	}
	p, err := startProcess(command, c.dir, scenarioVariables(dir))
	if err != nil {
		return nothing, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.startTimeout)
	defer cancel()
	select {
	case <-ctx.Done():
		err = fmt.Errorf("`%s` did not end within `start_timeout`, %v%s", name, c.startTimeout, p.output())
	case <-p.Exited():
		if p.State().Success() {
			return p.stop, nil
		}
		err = fmt.Errorf("`%s` failed with %v%s", name, p.State(), p.output())
	}
	return nothing, errors.Join(err, p.stop())
}

func scenarioVariables(dir string) []string {
	name := strings.ReplaceAll(filepath.Base(dir), "-", "_") // so that it can name a database
	return []string{"CHAOS_DIR=" + dir, "CHAOS_NAME=" + name}
}

package chaos

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/resicache/resicache-go/chaos/proxy"
)

func racingFillScenario() Scenario {
	return Scenario{Name: "racing-fill", Fault: "Each Redis write of a miss in turn is held up, until another instance has changed the row.",
		Aims: []Promise{HarmlessTasks, Fresh}, OnlyServices: true, losesData: true, script: racingFill}
}

// A missStep is one Redis write that a miss makes. The suite cannot know which of them is the fill, so it holds each.
type missStep struct {
	view    View
	command string // see commandOf
	skip    int    // how many like it come first
	flushed bool   // the read misses only once Redis is emptied, since writes store their rows
}

// maxMissSteps bounds the steps of one view.
const maxMissSteps = 16

func commandOf(c *proxy.Command) string { return c.Name + " " + c.ScriptSHA() }

// readingCommands are not worth holding. Any other command may be a fill.
var readingCommands = []string{"GET", "MGET", "HGET", "HMGET", "HGETALL", "EXISTS", "TTL", "PTTL", "INFO", "TIME", "AUTH", "SELECT"}

func mayFill(c *proxy.Command) bool {
	return changesData(c) && !slices.Contains(readingCommands, c.Name)
}

func racingFill(t *trial) {
	reader, writer := t.openPair()
	var steps []missStep
	for _, view := range reader.service.Views {
		found := reader.watchMiss(writer, missStep{view: view})
		if len(found) == 0 {
			found = reader.watchMiss(writer, missStep{view: view, flushed: true})
		}
		steps = append(steps, found...)
	}
	if len(steps) == 0 {
		t.must(errors.New("no read wrote to Redis, not even to an empty one, so there is no fill to hold"))
	}
	var keys []string
	t.repeat(func() {
		for _, step := range steps {
			keys = append(keys, reader.overtake(writer, step))
		}
	})
	// A fill that nobody waited for may have landed after its round.
	t.expectNoneStale(keys[len(keys)-len(steps):], "a fill that landed after its row had changed", writer)
	t.measure("Redis writes of a miss", float64(len(steps)))
}

// prepareMiss returns a new row, and a read of it that misses.
func (in *instance) prepareMiss(writer *instance, step missStep) (key string, read func()) {
	key = writer.newRow()
	if step.flushed {
		in.t.must(in.t.servers.FlushAll(in.t.ctx))
	}
	row, _ := in.row(key)
	return key, func() { _, _ = in.readView(key, row, step.view) } // it may fail; what it returns is in the history
}

// watchMiss returns the steps of a miss that nothing disturbs.
func (in *instance) watchMiss(writer *instance, like missStep) []missStep {
	var (
		mu    sync.Mutex
		steps []missStep
		seen  = map[string]int{}
		first = make(chan struct{})
	)
	_, read := in.prepareMiss(writer, like)
	stopWatching := in.proxy.Watch(func(c *proxy.Command) {
		mu.Lock()
		defer mu.Unlock()
		if !mayFill(c) || len(steps) == maxMissSteps {
			return
		}
		step := like
		step.command = commandOf(c)
		step.skip = seen[step.command]
		seen[step.command]++
		steps = append(steps, step)
		if len(steps) == 1 {
			close(first)
		}
	})
	defer stopWatching()
	read()
	task(first).within(slack) // the fill may come after the answer
	in.t.sleep(settle)
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(steps)
}

// overtake holds a step of a miss until the writer has changed the row, which it returns.
// Nothing is timed: the write begins once the command is held, and the command goes on once the write has returned.
func (in *instance) overtake(writer *instance, step missStep) (key string) {
	t := in.t
	key, read := in.prepareMiss(writer, step)
	hold := in.inject(proxy.Rule{Fault: proxy.Latency, Delay: patience, Skip: step.skip, Times: 1, When: func(c *proxy.Command) bool {
		return commandOf(c) == step.command
	}})
	defer hold.Remove()
	held, reading := task(hold.FirstFired()), t.start(read)
	select {
	case <-held:
	case <-reading:
		if !held.within(slack) {
			return key // it was no part of the miss, but a heartbeat or the like
		}
	}
	var err error
	writing := t.start(func() { err = writer.writeRow(key) })
	writing.within(t.subject.Limits.ReadTime) // else it waits for the reader's lock, which is one way to be correct
	hold.Remove()
	t.await("the held read to return", reading)
	t.await("the write to return", writing)
	if err != nil {
		writer.put(key)
	}
	t.expectNothingStale(key, fmt.Sprintf("a fill of %q that a write had overtaken", step.view.Name), writer, in)
	return key
}

package chaos

import (
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/chaos/internal/explain"
	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/linearizability"
)

// commandLogBytes bounds the Redis commands that one scenario keeps to explain a violation.
const commandLogBytes = 32 << 20

// startEvidence puts the history and the Redis commands on one clock.
func (t *trial) startEvidence() {
	t.recorder.Epoch = time.Now()
	t.commands = proxy.NewLog(commandLogBytes)
}

// takeTraffic returns the Redis commands since it was last called.
func (t *trial) takeTraffic() *explain.Traffic {
	exchanges, droppedUntil := t.commands.Take()
	return &explain.Traffic{Epoch: t.recorder.Epoch, Exchanges: exchanges, DroppedUntil: droppedUntil}
}

// findingOf explains a violation. It has a Text even with an error.
func findingOf(evidence explain.Evidence, promise Promise, v linearizability.Violation) (Finding, error) {
	story := explain.Tell(evidence, v)
	var view strings.Builder
	err := v.Bare().WriteHTML(&view) // the story has the faults and the other operations
	return Finding{Promise: promise, Text: story.String(), View: view.String(), story: &story}, err
}

// explainedFirst returns the findings, led by those that have a story.
func (r Result) explainedFirst() []Finding {
	var explained, others []Finding
	for _, f := range r.Findings {
		if f.story != nil {
			explained = append(explained, f)
		} else {
			others = append(others, f)
		}
	}
	return slices.Concat(explained, others)
}

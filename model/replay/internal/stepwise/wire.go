package stepwise

import (
	"slices"
	"strings"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// operation is what one command does to one key. It is on the wire until it is answered.
type operation struct {
	*sim.Command
	system *system
	by     string // at first its instance's name
	key    string // without its prefix

	whole   *wholeCommand
	index   int
	ran     bool
	reply   string
	request *sim.Request
}

// wholeCommand is answered once each of its operations is. If one fails, all do.
type wholeCommand struct {
	*sim.Command
	replies []string
	left    int
	failed  bool
}

// background lists the commands that none of these specs has.
var background = []string{"identify", "heartbeat", "acknowledge", "leave"}

func (s *system) onRequest(request *sim.Request) {
	for _, c := range request.Commands {
		if c.IsCheck() || slices.Contains(background, c.Name) {
			s.pickServer(request)
			c.Run()
			c.Answer()
			continue
		}
		for _, op := range s.split(request, c) {
			s.wire = append(s.wire, op)
			switch {
			case slices.Contains(s.unheld, request.From):
				op.finish()
			case slices.Contains(s.ignored, op.by):
				op.acknowledge()
			default:
				s.driver.route(op)
			}
		}
	}
}

// split makes an operation for each entry or tag of a command. Any other command is one operation.
func (s *system) split(request *sim.Request, c *sim.Command) (ops []*operation) {
	whole := &wholeCommand{Command: c}
	add := func(part *sim.Command, key string) {
		ops = append(ops, &operation{
			Command: part, system: s, by: request.From.Name, key: key, whole: whole, index: len(ops), request: request,
		})
	}
	for i, id := range c.Keys {
		if key := keyOf(id); key != "" {
			add(c.Only(i), key)
		}
	}
	if ops == nil {
		add(c, "")
	}
	whole.left = len(ops)
	whole.replies = make([]string, len(ops))
	return ops
}

// keyOf returns what the facts call an entry or a tag. It is empty for any other Redis key.
func keyOf(id string) string {
	name, _ := sim.NameOf(id)
	switch {
	case strings.HasPrefix(id, sim.SlotPrefix):
		return slot
	case strings.HasPrefix(name, "canary:"):
		return "canary"
	}
	return name
}

// token returns that of an acquire or a mark, and otherwise nothing.
func (op *operation) token() string {
	if op.Name == "acquire" || op.Name == "mark" {
		return op.Args(0)[0]
	}
	return ""
}

// run executes the operation, unless it has run, and keeps the reply.
func (op *operation) run() {
	if op.ran {
		return
	}
	s := op.system
	if token := op.token(); token != "" && s.tokens[token] == "" {
		s.tokens[token] = op.by
	}
	op.ran = true
	s.pickServer(op.request)
	op.reply = strings.Join(op.Run().Texts, "")
}

// finish runs the operation, and answers it.
func (op *operation) finish() {
	op.run()
	op.answer(op.reply)
}

// acknowledge says that a change was made, without making it.
func (op *operation) acknowledge() { op.answer("S") }

// fail answers with an error, whether or not the operation has run.
func (op *operation) fail() {
	op.whole.failed = true
	op.answer("")
}

// loseReply runs the operation and breaks its connection, upon which go-redis sends it again.
func (op *operation) loseReply() {
	op.run()
	op.drop()
	op.whole.Break()
}

// answer takes the operation off the wire.
func (op *operation) answer(reply string) {
	op.drop()
	whole := op.whole
	whole.replies[op.index] = reply
	whole.left--
	switch {
	case whole.left > 0:
	case whole.failed:
		whole.Fail()
	case op.key == "" && op.ran:
		whole.Answer()
	case len(whole.replies) == 1:
		whole.AnswerText(reply)
	default:
		whole.AnswerWith(whole.replies...)
	}
}

func (op *operation) drop() {
	s := op.system
	s.wire = slices.DeleteFunc(s.wire, func(other *operation) bool { return other == op })
}

// held lists the operations on the wire that match. An empty text matches all.
func (s *system) held(by, script, key string) []*operation {
	matches := func(wanted, text string) bool { return wanted == "" || wanted == text }
	return slices.DeleteFunc(slices.Clone(s.wire), func(op *operation) bool {
		return !matches(by, op.by) || !matches(script, op.Name) || !matches(key, op.key)
	})
}

// find returns the oldest operation that matches, or nil.
func (s *system) find(by, script, key string) *operation {
	if ops := s.held(by, script, key); len(ops) > 0 {
		return ops[0]
	}
	return nil
}

// with does something to the oldest operation that matches. If there is none, the step is refused.
func (s *system) with(by, script, key string, do func(*operation)) {
	op := s.find(by, script, key)
	if op == nil {
		s.refuse()
		return
	}
	do(op)
	s.settle()
}

func (s *system) finish(by, script, key string) { s.with(by, script, key, (*operation).finish) }
func (s *system) fail(by, script, key string)   { s.with(by, script, key, (*operation).fail) }

// withAll does something to each operation that matches, if there is any.
func (s *system) withAll(by, script, key string, do func(*operation)) {
	for _, op := range s.held(by, script, key) {
		do(op)
	}
	s.settle()
}

// wireFacts has one for each operation that has not run.
func (s *system) wireFacts() (facts []string) {
	for _, op := range s.wire {
		if !op.ran {
			facts = append(facts, strings.TrimSpace(op.by+" sent "+op.Name+" "+op.key))
		}
	}
	return facts
}

// release holds none of an instance's operations any longer.
func (s *system) release(name string) {
	in := s.instances[name]
	s.unheld = append(s.unheld, in)
	for _, op := range slices.Clone(s.wire) {
		if op.request.From == in {
			op.finish()
		}
	}
	s.settle()
}

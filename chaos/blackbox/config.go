package blackbox

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/resicache/resicache-go/chaos"
)

// config is what a file says.
type config struct {
	dir                    string // the file's, in which its commands run
	start, setup, teardown string
	startTimeout           time.Duration
	ready                  *request
	headers                map[string]template
	create, write          []request
	reads                  []read
	subject                chaos.Subject // the settings that go to the suite as they are
}

func parse(text []byte) (*config, *mistake) {
	c, wrong := parseYAML(text)
	if wrong != nil {
		return nil, cmp.Or(pastingMistake(text), wrong)
	}
	return c, nil
}

func parseYAML(text []byte) (*config, *mistake) {
	root, wrong := document(text)
	if wrong != nil {
		return nil, wrong
	}
	p := &parser{}
	s := p.settings(root, "the file", "name", "start", "ready", "start_timeout", "setup", "teardown", "headers", "create", "write", "reads",
		"waives", "unsupported", "linearizable", "local_tier", "failover_window", "read_time", "peer_lease")
	for _, name := range []string{"start", "write", "reads"} {
		if s[name] == nil {
			p.fail(root, "`%s` is missing; the file needs `start`, `write` and `reads`", name)
		}
	}
	if p.wrong != nil {
		return nil, p.wrong
	}
	c := &config{
		start: p.text(s["start"], "`start`"), setup: p.text(s["setup"], "`setup`"), teardown: p.text(s["teardown"], "`teardown`"),
		startTimeout: cmp.Or(p.duration(s, "start_timeout"), time.Minute),
		headers:      p.headers(s["headers"]),
		subject:      p.subject(s),
	}
	if s["ready"] != nil {
		ready, _ := p.request(s["ready"])
		c.ready = &ready
	}
	p.placeholders = []string{"key", "number", "value"}
	c.create, c.write = p.writes(s["create"], s["write"])
	p.placeholders = slices.DeleteFunc(p.placeholders, func(name string) bool { return name == "value" })
	c.reads = p.reads(s["reads"])
	return c, p.wrong
}

var nameWords = regexp.MustCompile(`[\pL\pN][\pL\pM\pN._-]*`)

// subjectName makes any text fit for the names of the report's files.
func subjectName(text string) string {
	return fmt.Sprintf("%.48s", cmp.Or(strings.Join(nameWords.FindAllString(text, -1), "-"), "service"))
}

func (p *parser) subject(s settings) chaos.Subject {
	subject := chaos.Subject{
		Name:         subjectName(p.text(s["name"], "`name`")),
		Claims:       "Once a write has succeeded, every read on every instance shows it.",
		Linearizable: p.flag(s, "linearizable"),
		LocalTier:    p.flag(s, "local_tier"),
		Limits: chaos.Limits{
			FailoverWindow: p.duration(s, "failover_window"),
			ReadTime:       p.duration(s, "read_time"),
			PeerLease:      p.duration(s, "peer_lease"),
		},
	}
	for _, n := range p.words(s["waives"], "`waives`") {
		promise := chaos.Promise(strings.ToUpper(n.Value))
		if !slices.Contains(chaos.Promises(), promise) {
			p.fail(n, "%q is no promise; they are P1 to P7", n.Value)
		}
		subject.Waives = append(subject.Waives, promise)
	}
	for _, n := range p.words(s["unsupported"], "`unsupported`") {
		if !slices.ContainsFunc(chaos.Scenarios(), func(known chaos.Scenario) bool { return known.Name == n.Value }) {
			p.fail(n, "%q is no scenario; -list shows them", n.Value)
		}
		subject.Unsupported = append(subject.Unsupported, n.Value)
	}
	return subject
}

// words takes a list, or one line with commas or spaces between them.
func (p *parser) words(n *yaml.Node, what string) (words []*yaml.Node) {
	for _, element := range p.elements(n) {
		for word := range strings.FieldsSeq(strings.ReplaceAll(p.text(element, what), ",", " ")) {
			words = append(words, &yaml.Node{Line: element.Line, Value: word})
		}
	}
	return words
}

// writes ends a creation that stores no value with a write.
func (p *parser) writes(createNode, writeNode *yaml.Node) (create, write []request) {
	for _, n := range p.elements(createNode) {
		r, s := p.request(n, "save")
		r.save = p.saves(s["save"])
		create = append(create, r)
	}
	createsValue := p.usesValue
	p.usesValue = false
	for _, n := range p.elements(writeNode) {
		r, _ := p.request(n)
		write = append(write, r)
	}
	if !p.usesValue {
		p.fail(writeNode, "`write` must send $value, the number that the reads are to show")
	}
	if len(create) > 0 && !createsValue {
		create = append(create, write...)
	}
	return create, write
}

var placeholderName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (p *parser) saves(n *yaml.Node) map[string]field {
	if n == nil {
		return nil
	}
	saves := map[string]field{}
	for name, value := range p.pairs(n, "`save`") {
		if !placeholderName.MatchString(name.Value) || slices.Contains(p.placeholders, name.Value) {
			p.fail(name, "cannot save as `%s`: it takes a name of letters, digits and '_' that is not in use yet", name.Value)
		}
		saves[name.Value] = p.field(value)
		p.placeholders = append(p.placeholders, name.Value)
	}
	return saves
}

func (p *parser) field(n *yaml.Node) field {
	if n.Kind != yaml.ScalarNode || n.Value == "" {
		p.fail(n, "this must name a field of the JSON answer, such as id or data.total, or be . for all of it")
	}
	return field(n.Value)
}

func (p *parser) reads(n *yaml.Node) (reads []read) {
	for name, value := range p.pairs(n, "`reads`") {
		r, s := p.request(value, "count")
		next := read{request: r, name: name.Value}
		if s["count"] != nil {
			next.count = new(p.field(s["count"]))
		}
		reads = append(reads, next)
	}
	if !slices.ContainsFunc(reads, func(r read) bool { return r.count == nil }) {
		p.fail(n, "`reads` needs a request whose answer shows the value, such as `row: GET /rows/$key`")
	}
	return reads
}

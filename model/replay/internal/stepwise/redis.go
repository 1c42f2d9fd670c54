package stepwise

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// The keys of the specs, and their Redis keys.
const (
	row, page, tag, slot = "row", "page", "tag", "slot"

	rowID  = sim.Prefix + row
	pageID = sim.PagePrefix + page
	tagID  = sim.TagPrefix + tag
)

// versionNames numbers the versions of a tag in the order in which they are first seen.
type versionNames map[string]int

func (names versionNames) of(version string) string {
	if version == "" {
		return "nothing"
	}
	if _, known := names[version]; !known {
		names[version] = len(names)
	}
	return "version " + strconv.Itoa(names[version])
}

// entryFacts describes an entry or a tag.
func (s *system) entryFacts(key, id string, names versionNames) []string {
	switch e := s.net.Entry(id); e.Kind {
	case "mark":
		return s.markFacts(key, e)
	case "tag":
		return []string{key + " has " + names.of(e.Grant)}
	case "lease":
		return []string{key + " is leased to " + s.tokens[sim.TokenOf(e.Grant)]}
	case "value":
		return []string{key + " holds " + versionOf(e.Sections[0].Body), key + " lists " + names.of(e.Sections[0].Tags[tag])}
	}
	return []string{key + " is empty"}
}

// overdue is a deadline in 1970.
const overdue = "0000000000001"

// mark is a writer's record that has not run out.
type mark struct {
	sim.Mark
	who  string
	left time.Duration
}

func (s *system) marksOf(e sim.Entry) (marks []mark) {
	for _, m := range e.Marks {
		deadline, _ := strconv.ParseInt(e.Text[m.AtDeadline:][:len(overdue)], 10, 64) // the scripts write only digits
		if left := time.Until(time.UnixMilli(deadline)); left > 0 {
			marks = append(marks, mark{m, s.tokens[m.Token], left})
		}
	}
	return marks
}

// markFacts names the writers whose marks an entry holds.
func (s *system) markFacts(key string, e sim.Entry) (facts []string) {
	for _, m := range s.marksOf(e) {
		facts = append(facts, key+" is marked by "+m.who)
	}
	return facts
}

// expireMarks ends the marks of the writers that match, and reports whether there was any.
// Their records stay for the scripts to skip, but the key ends with the last.
func (s *system) expireMarks(id string, match func(who string) bool) bool {
	marks := s.marksOf(s.net.Entry(id))
	expired := 0
	for _, m := range marks {
		if match(m.who) {
			s.net.Do("setrange", id, strconv.Itoa(m.AtDeadline), overdue)
			expired++
		}
	}
	if expired > 0 && expired == len(marks) {
		s.evict(id)
	}
	return expired > 0
}

func only(who string) func(string) bool { return func(other string) bool { return other == who } }

func (s *system) evict(id string) { s.net.Do("del", id) }

func (s *system) set(id, text string, life time.Duration) {
	s.net.Do("set", id, text, "px", millis(life))
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

// ticksLeft rounds up, as the specs' countdowns do.
func ticksLeft(left, tick time.Duration) string { return strconv.Itoa(int((left + tick - 1) / tick)) }

// promote makes the server another primary with the same data, and has every instance notice.
// What is on the wire goes to the new primary.
func (s *system) promote(server *sim.Memory) {
	server.Promote()
	for _, name := range slices.Sorted(maps.Keys(s.instances)) {
		if in := s.instances[name]; !in.Crashed() {
			s.probe(in, row)
		}
	}
	s.withAll("", "", "", s.redirect)
}

// probe has a store find out which primary holds a key: the check of a lookup fails if that has changed.
func (s *system) probe(in *sim.Instance, key string) {
	c := in.NewCache("probe", plainCache(nil))
	s.complete(in, func(ctx context.Context) { _, _, _ = c.Peek(ctx, key) })
}

// redirect has the store find that an operation met another primary, and send it again.
func (s *system) redirect(op *operation) {
	checks := slices.DeleteFunc(slices.Clone(op.request.Commands), func(c *sim.Command) bool { return !c.IsCheck() })
	s.pickServer(op.request)
	for _, check := range checks {
		check.Run()
	}
	if len(checks) > 0 {
		op.fail()
	} else if op.Name == "tag_renew" {
		s.readdress(op, "{0}")
	}
}

// readdress gives an operation the identity and the age of the primary that it now goes to, whose record has this hash tag.
func (s *system) readdress(op *operation, hashTag string) {
	const identitySize, atYoungUntil = 8, 32
	s.pickServer(op.request)
	record := s.net.Do("get", "rc:"+hashTag+":primary").Texts[0]
	op.SharedArgs()[0] = record[:identitySize]
	op.SharedArgs()[3] = record[atYoungUntil:]
}

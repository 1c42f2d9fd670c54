package linearizability

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxIgnored = 20

// A File is a History, with what else its text said.
type File struct {
	History
	// Lines has the line of each of Ops.
	Lines []int
	// Clients has the names of the clients that were not given as a number. Ops number them from -1 down.
	Clients map[int]string
	// Ignored lists up to 20 fields that mean nothing here.
	Ignored []string
}

// Load is Parse for the History alone.
func Load(r io.Reader) (History, error) {
	file, err := Parse(r, 0)
	return file.History, err
}

// Parse reads what Save wrote, or a history from elsewhere: JSON objects of up to 1 MiB, on their own lines
// or in an array. docs/histories.md gives the format. unit is that of the stamps if the file gives none,
// or 0. Bad input gives an [ErrInvalid] that names the line.
func Parse(r io.Reader, unit time.Duration) (File, error) {
	p := parser{clients: map[string]int{}, written: map[[2]string]int{}, ignored: map[string]bool{}}
	if err := eachObject(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), p.add); err != nil {
		return File{}, err
	}
	if err := p.finish(cmp.Or(p.Unit, unit)); err != nil {
		return File{}, err
	}
	return p.File, nil
}

// A parser keeps stamps aside until it has seen them all, and knows their scale.
type parser struct {
	File
	scale                 scale
	opStamps, faultStamps [][3]rawStamp
	faultLines            []int
	widest                int // the line that last widened the scale

	clients        map[string]int
	written        map[[2]string]int // the line, by key and value
	ignored        map[string]bool
	keyed, keyless int // a line of each sort, or 0
}

func (p *parser) add(object []byte, line int) error {
	r, err := parseRecord(object)
	if err != nil {
		return err
	}
	for name := range r.Others {
		if len(p.ignored) < maxIgnored {
			p.ignored[name] = true
		}
	}
	isFault := textOf(r.Fault) != ""
	switch {
	case r.Kind != nil && isFault:
		return errors.New("both an operation and a fault")
	case r.Kind != nil:
		return p.addOp(r, line)
	case isFault:
		return p.addFault(r, line)
	case r.Unit != nil && r.Call == nil:
		return p.setUnit(r)
	}
	return errors.New(`there is no "kind", which must be read, write, update, invalidate or clear`)
}

func (p *parser) addOp(r record, line int) error {
	if len(p.Ops) == MaxOps {
		return fmt.Errorf("more than %d operations", MaxOps)
	}
	op, err := r.op()
	if err != nil {
		return err
	}
	stamps, err := p.stamps(r, line)
	if err != nil {
		return err
	}
	if written := [2]string{op.Key, op.Value}; op.mayCommit() && op.Value != Absent {
		if first, again := p.written[written]; again {
			return fmt.Errorf("line %d writes the same value to this key; each write needs its own, so that a read shows which it saw", first)
		}
		p.written[written] = line
	}
	switch {
	case op.Key != "":
		p.keyed = cmp.Or(p.keyed, line)
	case op.Kind != Clear && string(r.Key) != `""`:
		p.keyless = cmp.Or(p.keyless, line)
	}
	op.Client = p.client(strings.TrimSpace(textOf(r.Client)))
	p.Ops, p.Lines, p.opStamps = append(p.Ops, op), append(p.Lines, line), append(p.opStamps, stamps)
	if r.Unit != nil {
		return p.setUnit(r)
	}
	return nil
}

func (p *parser) client(name string) int {
	if id, err := strconv.Atoi(cmp.Or(name, "0")); err == nil {
		return id
	}
	if p.clients[name] == 0 {
		p.clients[name] = -1 - len(p.clients)
	}
	return p.clients[name]
}

func (p *parser) addFault(r record, line int) error {
	stamps, err := p.stamps(r, line)
	if len(textOf(r.Fault)) > maxText {
		return fmt.Errorf("a fault's name is longer than %d bytes", maxText)
	}
	if err == nil && len(p.Faults) < MaxFaults {
		p.Faults, p.faultLines, p.faultStamps = append(p.Faults, Fault{Name: textOf(r.Fault)}), append(p.faultLines, line), append(p.faultStamps, stamps)
	}
	return err
}

func (p *parser) stamps(r record, line int) ([3]rawStamp, error) {
	stamps, err := r.stamps()
	before := p.scale
	for _, s := range stamps {
		err = cmp.Or(err, p.scale.include(s))
	}
	if p.scale != before {
		p.widest = line
	}
	return stamps, err
}

func (p *parser) setUnit(r record) error {
	unit, err := ParseUnit(keyword(r.Unit))
	if err == nil && p.Unit != 0 && unit != p.Unit {
		return fmt.Errorf("the unit is %v, but an earlier line gave %v", unit, p.Unit)
	}
	p.Unit = unit
	return err
}

func (p *parser) finish(unit time.Duration) error {
	if p.keyed != 0 && p.keyless != 0 {
		return lineError(p.keyless, fmt.Errorf("there is no key, though line %d has one", p.keyed))
	}
	convert, unit, err := p.scale.converter(unit)
	if err != nil {
		return lineError(p.widest, err)
	}
	for i, s := range p.opStamps {
		op := &p.Ops[i]
		op.Call, op.Commit, op.Return = convert(s[0]), convert(s[1]), convert(s[2])
		if err := op.validate(); err != nil {
			return lineError(p.Lines[i], err)
		}
	}
	for i, s := range p.faultStamps {
		fault := &p.Faults[i]
		fault.Start, fault.End = convert(s[0]), convert(s[2])
		if err := fault.validate(); err != nil {
			return lineError(p.faultLines[i], err)
		}
	}
	p.Unit, p.Ignored, p.Clients = unit, slices.Sorted(maps.Keys(p.ignored)), map[int]string{}
	for name, id := range p.clients {
		p.Clients[id] = name
	}
	return nil
}

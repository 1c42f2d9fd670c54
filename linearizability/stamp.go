package linearizability

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A rawStamp is a stamp as a file gives it. Its number is kept exactly, to nine places.
type rawStamp struct {
	form       stampForm
	billionths int32 // never negative
	whole      int64
}

type stampForm int8

const (
	missing stampForm = iota
	number
	date // in seconds
)

const billion = 1_000_000_000

func parseStamp(value jsontext.Value) (rawStamp, error) {
	text := strings.TrimSpace(textOf(value))
	if text == "" {
		return rawStamp{}, nil
	}
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return rawStamp{form: number, whole: whole}, nil
	}
	if exact, ok := parseDecimal(text); ok {
		scaled := new(big.Int).Mul(exact.Num(), big.NewInt(billion))
		scaled.Div(scaled, exact.Denom())
		whole, billionths := scaled.DivMod(scaled, big.NewInt(billion), new(big.Int))
		if !whole.IsInt64() {
			return rawStamp{}, fmt.Errorf("%.40s is too large", text)
		}
		return rawStamp{number, int32(billionths.Int64()), whole.Int64()}, nil
	}
	at, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	if err != nil {
		return rawStamp{}, fmt.Errorf("%.40q is neither a number nor a time with its zone, such as 2027-01-08T19:30:00.123Z", text)
	}
	return rawStamp{date, int32(at.Nanosecond()), at.Unix()}, nil
}

// decimal is bounded, so that a short text cannot ask for a huge number.
var decimal = regexp.MustCompile(`^-?\d{1,40}(\.\d{1,40})?([eE][-+]?\d{1,2})?$`)

func parseDecimal(text string) (*big.Rat, bool) {
	if !decimal.MatchString(text) {
		return nil, false
	}
	return new(big.Rat).SetString(text)
}

func (s rawStamp) positive() bool { return s.whole > 0 || s.whole == 0 && s.billionths > 0 }

// A scale turns a file's stamps into those of a History, in the same order. Whole, positive numbers stay as they are.
type scale struct {
	form              stampForm
	least, greatest   int64
	fractions, shifts bool
}

func (c *scale) include(s rawStamp) error {
	switch {
	case s.form == missing:
		return nil
	case c.form == missing:
		c.form, c.least, c.greatest = s.form, s.whole, s.whole
	case c.form != s.form:
		return errors.New("some stamps are numbers and others are times; use one kind")
	}
	c.least, c.greatest = min(c.least, s.whole), max(c.greatest, s.whole)
	c.fractions = c.fractions || s.billionths != 0
	c.shifts = c.fractions || c.least < 1 || c.greatest > maxStamp
	return nil
}

// converter takes the file's unit, which may be 0, and gives that of the converted stamps.
func (c *scale) converter(unit time.Duration) (convert func(rawStamp) int64, converted time.Duration, err error) {
	if c.form == date {
		unit = time.Second
	}
	steps := int64(1) // to a whole number
	switch {
	case c.fractions && unit > 0 && unit <= time.Second:
		steps, unit = int64(unit), time.Nanosecond
	case c.fractions:
		steps, unit = billion, unit/billion
	}
	if uint64(c.greatest-c.least) >= uint64(maxStamp/steps) {
		return nil, 0, fmt.Errorf("stamps range from %d to %d, which is too wide; are they all in one unit, and is it given?", c.least, c.greatest)
	}
	return func(s rawStamp) int64 {
		if s.form == missing || !c.shifts {
			return s.whole
		}
		return 1 + (s.whole-c.least)*steps + int64(s.billionths)*steps/billion
	}, unit, nil
}

// ParseUnit reads the unit of a file's stamps: ns, us, ms, s, or a duration such as 100ns.
func ParseUnit(text string) (time.Duration, error) {
	for _, spelling := range []string{text, "1" + text} {
		if unit, err := time.ParseDuration(spelling); err == nil && unit > 0 {
			return unit, nil
		}
	}
	return 0, fmt.Errorf("unit %.40q is none of ns, us, ms and s", text)
}

package explain

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/resicache/resicache-go/linearizability"
)

// How many characters are shown of a value, and of a key.
const maxValue, maxKey = 32, 60

var plainWord = regexp.MustCompile(`^[\pL\pN_:./-]+$`)

// word shows a key or value, in quotes if it could be taken for part of the sentence.
func word(text string) string {
	if plainWord.MatchString(text) {
		return printable(text, maxKey)
	}
	return `"` + printable(text, maxKey) + `"`
}

// printable cuts text to length, and takes out what would disturb a terminal.
func printable(text string, length int) string {
	shown := strings.Map(func(r rune) rune {
		if r == unicode.ReplacementChar || !unicode.IsPrint(r) {
			return '·'
		}
		return r
	}, fmt.Sprintf("%.*s", length+1, text))
	if runes := []rune(shown); len(runes) > length {
		return string(runes[:length]) + "…"
	}
	return shown
}

// describe says ifAbsent, or puts a value into format.
func describe(value, format, ifAbsent string) string {
	if value == linearizability.Absent {
		return ifAbsent
	}
	return fmt.Sprintf(format, word(value))
}

func held(value string) string    { return describe(value, "%s", "no row") }
func found(value string) string   { return describe(value, "read %s", "found no row") }
func written(value string) string { return describe(value, "%s", "a deletion") }
func writeOf(value string) string { return describe(value, "the write of %s", "a deletion") }

func (t *teller) name(client int) string {
	if name, ok := t.Clients[client]; ok {
		return printable(name, maxValue)
	}
	return t.Actor + " " + strconv.Itoa(client)
}

// after is "14 ms after", or "after" if stamps have no unit.
func (t *teller) after(stamps int64) string {
	if t.Unit == 0 {
		return "after"
	}
	return t.duration(stamps) + " after"
}

// duration gives two or three digits, and a unit.
func (t *teller) duration(stamps int64) string {
	amount, unit := float64(stamps)*float64(t.Unit)/float64(time.Millisecond), " ms"
	if amount >= 1000 {
		amount, unit = amount/1000, " s"
	}
	places := 0
	if amount > 0 {
		places = min(max(0, 1-int(math.Floor(math.Log10(amount)))), 6)
	}
	if unit == " s" {
		places++
	}
	return strconv.FormatFloat(amount, 'f', places, 64) + unit
}

// offset gives a time to the nearest 10 µs, so that a column of them lines up.
func (t *teller) offset(stamps int64) string {
	if t.Unit == 0 {
		return ""
	}
	return fmt.Sprintf("%+.2f ms", float64(stamps)*float64(t.Unit)/float64(time.Millisecond))
}

// indexOf finds part in text, where no character for which joins is true would make it a longer word.
func indexOf(text, part string, joins func(byte) bool) int {
	for from := 0; part != ""; from++ {
		at := strings.Index(text[from:], part)
		if at < 0 {
			break
		}
		from += at
		end := from + len(part)
		longerLeft := from > 0 && joins(text[from-1]) && joins(part[0])
		longerRight := end < len(text) && joins(text[end]) && joins(part[len(part)-1])
		if !longerLeft && !longerRight {
			return from
		}
	}
	return -1
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func inName(b byte) bool { return isDigit(b) || b == '-' || unicode.IsLetter(rune(b)) }

// shows reports whether a stored text has value in it. v27 is not in v274.
func shows(text, value string) bool { return indexOf(text, value, isDigit) >= 0 }

// excerpt cuts a text down to the part around value, or else to its start.
func excerpt(text, value string) string {
	const around, start = 2, 16
	at := indexOf(text, value, isDigit)
	if at < 0 || len(text) <= start {
		return printable(text, start)
	}
	from, to := max(0, at-around), min(len(text), at+len(value)+around)
	shown := printable(text[from:to], maxValue)
	if from > 0 {
		shown = "…" + shown
	}
	if to < len(text) {
		shown += "…"
	}
	return shown
}

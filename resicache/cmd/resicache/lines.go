package main

import (
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxInputBytes = 64 << 20

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// readLines returns the texts of a file that has one on each line. It is UTF-8, or has a byte order mark.
func readLines(from io.Reader) (texts []string, err error) {
	decoded := transform.NewReader(from, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, maxInputBytes+1))
	if err != nil {
		return nil, mistakef("standard input: %w", err)
	}
	if len(data) > maxInputBytes {
		return nil, mistakef("standard input is over %d MiB: split it", maxInputBytes>>20)
	}
	number := 0
	for line := range strings.SplitSeq(lineEnds.Replace(string(data)), "\n") {
		number++
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return nil, mistakef("line %d of standard input is not UTF-8 text: save the file as UTF-8", number)
		}
		texts = append(texts, meaningsOf(line)...)
	}
	return texts, nil
}

// meaningsOf returns a line as it is, and also without what an editor or a spreadsheet may have put around it.
// Spaces and quotes can be part of a key. An invalidation too many costs a load, and one too few leaves a stale value.
func meaningsOf(line string) []string {
	trimmed := strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF")) // files that were joined keep their marks
	if trimmed == "" {
		return nil
	}
	meanings := []string{line, trimmed}
	if len(trimmed) > 2 && strings.HasPrefix(trimmed, `"`) && strings.HasSuffix(trimmed, `"`) {
		meanings = append(meanings, strings.ReplaceAll(trimmed[1:len(trimmed)-1], `""`, `"`))
	}
	return slices.Compact(meanings)
}

// isTerminal is also true of /dev/null.
func isTerminal(in io.Reader) bool {
	file, isFile := in.(*os.File)
	if !isFile {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice != 0
}

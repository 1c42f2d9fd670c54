package operators

import (
	_ "embed"
	"fmt"
	"strings"
)

//go:embed equivalent.txt
var equivalent string

// Equivalent returns the reasons why some mutants change nothing, by their names.
func Equivalent() (map[string]string, error) { return parseReasons(equivalent) }

// parseReasons reads paragraphs: a reason on one line, and then the names of its mutants, each after a tab.
func parseReasons(text string) (map[string]string, error) {
	reasons := map[string]string{}
	reason := ""
	for line := range strings.SplitSeq(text, "\n") {
		name, indented := strings.CutPrefix(line, "\t")
		switch {
		case strings.HasPrefix(line, "#"):
		case !indented:
			reason = strings.TrimSpace(line)
		case reason == "":
			return nil, fmt.Errorf("equivalent.txt gives no reason for %s", name)
		case reasons[name] != "":
			return nil, fmt.Errorf("equivalent.txt has %s twice", name)
		default:
			reasons[name] = reason
		}
	}
	return reasons, nil
}

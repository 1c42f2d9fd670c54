package record

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

var (
	// tlaToken matches space, a comment or its start, a rule, a string, a word, a bullet, a bracket or an operator.
	tlaToken = regexp.MustCompile(`^(?s:\s+|\\\*[^\n]*|\(\*|-{4,}|={4,}|"(?:\\.|[^"\\])*"|\\?\w+|/\\|\\/|\[\]|<<|>>|[-=<>|:.@+*#~]+|.)`)
	// operandEnd matches a token after which /\ and \/ cannot begin a list. A word in capitals may be a keyword.
	operandEnd = regexp.MustCompile(`^(?:[)\]}']|>>|".*|\d+|\w*[a-z]\w*)$`)
)

// tlaTokens reads TLA+ and TLC's configs. Indentation says where an item of a list of /\ or \/ ends,
// so each such end is a token too.
func tlaTokens(text string) (tokens []string) {
	var bullets []int // the columns of the open lists
	previous := ""
	for at := 0; at < len(text); {
		word := tlaToken.FindString(text[at:])
		column := utf8.RuneCountInString(text[strings.LastIndexByte(text[:at], '\n')+1 : at])
		if word == "(*" {
			at += commentLength(text[at:])
			continue
		}
		at += len(word)
		if strings.TrimSpace(word) == "" || strings.HasPrefix(word, `\*`) {
			continue
		}
		inList := false
		for len(bullets) > 0 && column <= bullets[len(bullets)-1] {
			inList = column == bullets[len(bullets)-1]
			bullets, tokens = bullets[:len(bullets)-1], append(tokens, "end of item")
		}
		if (word == `/\` || word == `\/`) && (inList || !operandEnd.MatchString(previous)) {
			bullets, tokens = append(bullets, column), append(tokens, "item")
		}
		if strings.HasPrefix(word, "----") || strings.HasPrefix(word, "====") {
			word = word[:4]
		}
		tokens, previous = append(tokens, word), word
	}
	return tokens
}

// commentLength is that of the comment at the start of the text. Comments nest.
func commentLength(text string) int {
	depth := 0
	for at := 0; at+2 <= len(text); at++ {
		switch text[at : at+2] {
		case "(*":
			depth, at = depth+1, at+1
		case "*)":
			depth, at = depth-1, at+1
		}
		if depth == 0 {
			return at + 1
		}
	}
	return len(text)
}

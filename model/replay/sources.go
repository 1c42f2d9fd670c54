package replay

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

var (
	extendsLine = regexp.MustCompile(`(?m)^EXTENDS (.*)$`)
	comment     = regexp.MustCompile(`(?s:\(\*.*?\*\))|\\\*.*`)
)

// Module is the one in tla/ that extends the configuration's spec and states its facts.
func (c Config) Module() string { return "Replay" + c.Spec() }

// Modules returns the text of Module and of all that it extends, by name.
func (c Config) Modules() (map[string]string, error) {
	modules := map[string]string{}
	for queue := []string{c.Module()}; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		text, err := os.ReadFile("tla/" + name + ".tla")
		if errors.Is(err, os.ErrNotExist) && name != c.Module() {
			text, err = os.ReadFile(specDir + "/" + name + ".tla")
			if errors.Is(err, os.ErrNotExist) {
				continue // one of TLC's own
			}
		}
		if err != nil {
			return nil, err
		}
		modules[name] = string(text)
		if match := extendsLine.FindStringSubmatch(string(text)); match != nil {
			queue = append(queue, strings.Fields(strings.ReplaceAll(match[1], ",", " "))...)
		}
	}
	return modules, nil
}

// Hash covers all that the configuration's graph depends on: its constants, and its modules less their comments.
func (c Config) Hash() (string, error) {
	constants, err := c.Constants()
	if err != nil {
		return "", err
	}
	modules, err := c.Modules()
	if err != nil {
		return "", err
	}
	lines := []string{fmt.Sprint(constants)}
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		for line := range strings.Lines(comment.ReplaceAllString(modules[name], "")) {
			if code := strings.TrimRight(line, " \r\n"); code != "" {
				lines = append(lines, code)
			}
		}
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\n")))), nil
}

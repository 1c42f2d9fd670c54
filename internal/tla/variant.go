package tla

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const variantPrefix = `\* fails: `

var declaration = regexp.MustCompile(`^(\w+) without (\w+)$`)

// WithVariants lists each config, followed by its variants.
func WithVariants(configs []Config) (all []Config) {
	for _, c := range configs {
		all = append(append(all, c), c.Variants...)
	}
	return all
}

// Parent names the config that a variant is derived from. For any other config it is its own name.
func (c Config) Parent() string {
	name, _, _ := strings.Cut(c.Name, ":")
	return name
}

// addVariant derives the config that the line "\* fails: <Property> without <Rule>" declares.
// It has the same bounds, lacks that one rule, and must violate the property. So the property
// does not hold merely because nothing within these bounds could break it.
func (c *Config) addVariant(declared string) error {
	match := declaration.FindStringSubmatch(declared)
	if match == nil {
		return fmt.Errorf(`%q must read "<Property> without <Rule>"`, declared)
	}
	property, rule := match[1], match[2]
	v := Config{Dir: c.Dir, Name: c.Name + ":" + property, Files: c.Files, Rule: rule, Expect: "violates " + property}
	switch {
	case c.Expect != Holds:
		return fmt.Errorf("%q: only a config that holds can have variants", declared)
	case !slices.Contains(c.Checks, property):
		return fmt.Errorf("%q: it does not check %s", declared, property)
	case c.Bounds["Without"] == "" || slices.Contains(c.Members("Without"), rule):
		return fmt.Errorf("%q: it needs the constant Without, and %s must not be in that", declared, rule)
	case slices.ContainsFunc(c.Variants, func(other Config) bool { return other.Name == v.Name }):
		return fmt.Errorf("%q: %s has a variant already", declared, property)
	}
	v.scan(c.textWithout(rule, property))
	c.Variants = append(c.Variants, v)
	return nil
}

// textWithout is the config's text less its comments, with one more rule taken away and one property to check.
func (c Config) textWithout(rule, property string) string {
	var text strings.Builder
	for line := range strings.Lines(c.Text) {
		keyword, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch {
		case keyword == "Without":
			fmt.Fprintf(&text, "  Without = {\"%s\"}\n", strings.Join(append(c.Members("Without"), rule), `", "`))
		case namesChecks(keyword):
			if slices.Contains(strings.Fields(rest), property) {
				fmt.Fprintln(&text, keyword, property)
			}
		case keyword != `\*`:
			text.WriteString(line)
		}
	}
	return text.String()
}

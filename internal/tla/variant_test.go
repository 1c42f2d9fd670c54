package tla

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

const declaring = `\* A story.
\* expect: holds
\* fails: Live without Poll
CONSTANTS
  Faults = {"evict"}
  Without = {"Steady"}
SPECIFICATION FairSpec
VIEW View
INVARIANTS Fresh OneLoad
PROPERTIES Live LiveToo
`

func TestVariantHasTheSameBoundsLessOneRule(t *testing.T) {
	c := Config{Name: "S/deep-live"}
	if err := c.Parse(declaring); err != nil || len(c.Variants) != 1 || c.Story != "A story." {
		t.Fatalf("read %+v, with error %v", c, err)
	}
	v := c.Variants[0]
	const want = `CONSTANTS
  Faults = {"evict"}
  Without = {"Steady", "Poll"}
SPECIFICATION FairSpec
VIEW View
PROPERTIES Live
`
	if v.Text != want || v.Name != "S/deep-live:Live" || v.Parent() != c.Name || v.Expect != "violates Live" || !v.Deep() {
		t.Errorf("derived %+v", v)
	}
	if !v.Asks("violates Live", v.Bounds) || v.Asks(Holds, v.Bounds) || v.Asks("violates Live", map[string]string{"Without": "{Steady, Renew}"}) {
		t.Error("a variant must accept only a counterexample that lacks its own rule")
	}
}

func TestWrongDeclarationsAreNamed(t *testing.T) {
	for _, test := range []struct{ old, new, cause string }{
		{"Live without Poll", "Live, Poll", "must read"},
		{"Live without Poll", "Absent without Poll", "does not check Absent"},
		{"Live without Poll", "Live without Steady", "Steady must not be in"},
		{"Live without Poll", "Live without Poll\n\\* fails: Live without Renew", "has a variant already"},
		{`  Without = {"Steady"}`, "", "needs the constant Without"},
		{"VIEW View", "CONSTRAINT Small", "an assumption that nothing lists"},
	} {
		err := (&Config{Name: "S/live"}).Parse(strings.Replace(declaring, test.old, test.new, 1))
		if err == nil || !strings.Contains(err.Error(), test.cause) {
			t.Errorf("%q: want an error with %q, got %v", test.new, test.cause, err)
		}
	}
}

func FuzzVariants(f *testing.F) {
	f.Add(declaring)
	f.Fuzz(func(t *testing.T, text string) {
		c := Config{Name: "S/live"}
		if c.Parse(text) != nil {
			return
		}
		for _, v := range c.Variants {
			bounds := maps.Clone(c.Bounds)
			bounds["Without"] = v.Bounds["Without"]
			if !maps.Equal(bounds, v.Bounds) || !slices.Contains(v.Members("Without"), v.Rule) {
				t.Errorf("%s has the bounds %v, and its config %v", v.Name, v.Bounds, c.Bounds)
			}
		}
	})
}

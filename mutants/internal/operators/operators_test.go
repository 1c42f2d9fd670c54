package operators

import (
	"slices"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/mutants/internal/seed"
)

const root = "../../.."

func TestEveryReasonIsForALineOfTodaysCode(t *testing.T) {
	reasons, err := Equivalent()
	if err != nil {
		t.Fatal(err)
	}
	for name := range reasons {
		if err := Applies(root, name); err != nil {
			t.Errorf("update equivalent.txt: %v", err)
		}
	}
	for _, name := range []string{"flight/flight.go: return f.members «> → >=» 99", "flight/none.go: a «+ → -» b", "no name"} {
		if Applies(root, name) == nil {
			t.Errorf("%q applies", name)
		}
	}
}

func TestEachEquivalentMutantHasOneReason(t *testing.T) {
	reasons, err := parseReasons("# A comment.\nFirst.\n\ta\n\tb\n\nSecond.\n\tc\n")
	if err != nil || len(reasons) != 3 || reasons["b"] != "First." || reasons["c"] != "Second." {
		t.Errorf("got %q, %v", reasons, err)
	}
	for _, text := range []string{"\ta", "First.\n\n\ta", "First.\n\ta\nSecond.\n\ta"} {
		if _, err := parseReasons(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func names(edits []seed.Edit) (all []string) {
	for _, e := range edits {
		all = append(all, e.Name)
	}
	return all
}

const script = `-- a + b
if a < b and c then redis.call('SET', f(')'), 'x - y') end -- why
return redis.call('GET', k)
`

func TestLuaIsMutatedInItsCodeAlone(t *testing.T) {
	edits, err := mutateLua("s.lua", script)
	want := []string{
		`s.lua: if a «< → <=» b and c then redis.call('SET', f(')'), 'x - y') end`,
		`s.lua: if a «< → >=» b and c then redis.call('SET', f(')'), 'x - y') end`,
		`s.lua: if a < b «and → or» c then redis.call('SET', f(')'), 'x - y') end`,
		`s.lua: if a < b and c then «redis.call('SET', f(')'), 'x - y') → do end» end`,
	}
	if err != nil || !slices.Equal(names(edits), want) {
		t.Errorf("got %q, %v", names(edits), err)
	}
}

func FuzzMutateLua(f *testing.F) {
	f.Add(script)
	f.Add("redis = a\r\nb = 1 + 2")
	f.Fuzz(func(t *testing.T, source string) {
		edits, _ := mutateLua("s.lua", source)
		for _, e := range edits {
			if !strings.HasPrefix(source[e.At:], e.Old) || e.Apply(source) == source {
				t.Fatalf("%+v changes something else, or nothing", e)
			}
		}
	})
}

func TestGoMutantsKeepTheirOperands(t *testing.T) {
	const source = "package p\nvar v = a || b || c-1 < d // why\n"
	edits, err := editsOf("internal/p/p.go", source, []mutation{{boundary, 2, 23}, {"INVERT_NEGATIVES", 2, 20}, {"ARITHMETIC_BASE", 2, 20}, {"INVERT_LOGICAL", 2, 16}})
	want := []seed.Edit{
		{Name: "p/p.go: var v = a || b «|| → &&» c-1 < d", File: "internal/p/p.go", At: 18, Old: "a || b || c-1 < d", New: "((a || b) && (c-1 < d))", Local: true},
		{Name: "p/p.go: var v = a || b || c«- → +»1 < d", File: "internal/p/p.go", At: 28, Old: "c-1", New: "((c) + (1))", Local: true},
		{Name: "p/p.go: var v = a || b || c-1 «< → <=» d", File: "internal/p/p.go", At: 28, Old: "c-1 < d", New: "((c-1) <= (d))", Boundary: true, Local: true},
	}
	if err != nil || !slices.Equal(edits, want) {
		t.Errorf("got %+v, %v", edits, err)
	}
	if _, err := editsOf("internal/p/p.go", source, []mutation{{boundary, 2, 16}}); err == nil {
		t.Error("a report that does not fit the file was accepted")
	}
}

func TestStatementsAreDroppedOneAtATime(t *testing.T) {
	const source = `package p

func f() {
	mu.Lock()
	defer mu.Unlock()
	n := g()
	if n++; n > 1 { // why
		m = n
	}
	if n > 2 {
		panic(n)
	} else {
		defer g()
	}
}
`
	edits, err := dropsOf("p.go", source)
	want := []string{"p.go: «if n++; n > 1 { → dropped»", "p.go: «m = n → dropped»", "p.go: «defer g() → dropped»"}
	if err != nil || !slices.Equal(names(edits), want) {
		t.Fatalf("got %q, %v", names(edits), err)
	}
	if mutated := edits[0].Apply(source); !strings.Contains(mutated, "n := g()\n\t{}\n\tif n > 2 {") {
		t.Errorf("got %s", mutated)
	}
}

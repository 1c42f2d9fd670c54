package main

// A patch replaces a text that occurs once in a file of the standard library.
type patch struct{ file, old, new string }

var patches = []patch{
	// Each bubble has a sequence of numbers, which always begins alike.
	{"runtime/synctest.go", "type synctestBubble struct {", steadyRand + "type synctestBubble struct {\n\tdrawn uint64"},

	// It decides among ready cases of a select and among timers that tie, and feeds math/rand.
	{"runtime/select.go", "cheaprandn(uint32(norder + 1))", "uint32(steadyRand() % uint64(norder+1))"},
	{"runtime/time.go", "t.rand = cheaprand()", "t.rand = uint32(steadyRand())"},
	{"math/rand/rand.go", "runtime_rand runtime.rand", "runtime_rand runtime.steadyRand"},
	{"math/rand/v2/rand.go", "runtime_rand runtime.rand", "runtime_rand runtime.steadyRand"},

	// Hashes and maps get constants. They must not draw from the sequence, as some are made only on first use.
	{"runtime/rand.go", "globalRand.state.Init(*seed)", "globalRand.state.Init([32]byte{})"},
	{"runtime/rand.go", "func rand() uint64 {", "func rand() uint64 {\n\tif getg().bubble != nil {\n\t\treturn 0x9e3779b97f4a7c15\n\t}"},

	// An address differs from run to run, and would decide the order of a sync.Map, or of a context's children.
	{"runtime/alg.go", "a := (*iface)(p)", "a := (*iface)(p)\n\tif a.tab != nil && a.tab.Type.Kind() == abi.Pointer {\n\t\treturn h\n\t}"},
	{"runtime/alg.go", "a := (*eface)(p)", "a := (*eface)(p)\n\tif a._type != nil && a._type.Kind() == abi.Pointer {\n\t\treturn h\n\t}"},

	// The scheduler goes neither by the real clock nor by what ran before the bubble.
	{"runtime/proc.go", "const forcePreemptNS = 10 * 1000 * 1000", "const forcePreemptNS = 60e9"},
	{"runtime/proc.go", "pp.schedtick%61 == 0 &&", "false &&"},
	{"runtime/proc.go", "randomizeScheduler && next && randn(2) == 0", "gp.bubble == nil"}, // never ahead of a bubble's
	{"internal/sync/mutex.go", "starvationThresholdNs = 1e6", "starvationThresholdNs = 60e9"},
}

// steadyRand is SplitMix64.
const steadyRand = `
//go:linkname steadyRand
func steadyRand() uint64 {
	bubble := getg().bubble
	if bubble == nil {
		return rand()
	}
	bubble.drawn += 0x9e3779b97f4a7c15
	x := bubble.drawn
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

`

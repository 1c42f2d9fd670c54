package values

import (
	"math/big"
	"slices"
	"testing"
)

func copyOf[V any](t *testing.T, v V) V {
	t.Helper()
	copied, err := bind(t, CBOR[V]()).Copy(v)
	if err != nil {
		t.Fatal(err)
	}
	return copied
}

func TestCopyKeepsCyclesAndAnyDepth(t *testing.T) {
	const length = 10 * maxDepth
	first := &tree{Name: "first"}
	head := first
	for range length - 1 {
		head = &tree{Next: head}
	}
	first.Next = head

	copied := copyOf(t, head)
	at := copied
	for range length {
		if at == head {
			t.Fatal("a node is shared with the original")
		}
		at, head = at.Next, head.Next
	}
	if at != copied {
		t.Error("the copy is not a cycle")
	}
}

func TestCopyKeepsOverlappingSlicesInOneArray(t *testing.T) {
	backing := make([]*int, 20000)
	for i := range backing {
		backing[i] = new(i)
	}
	var suffixes [][]*int
	for i := range backing {
		suffixes = append(suffixes, backing[i:])
	}
	for range 2 {
		slices.Reverse(suffixes)
		copied := copyOf(t, suffixes)
		whole := slices.MaxFunc(copied, func(a, b []*int) int { return len(a) - len(b) })
		for i, suffix := range copied {
			at := *suffixes[i][0]
			if len(suffix) != len(suffixes[i]) || &suffix[0] != &whole[at] || *suffix[0] != at || suffix[0] == backing[at] {
				t.Fatalf("suffix %d is wrong, shared with the original, or apart from the others", at)
			}
		}
	}
}

func TestCopyLeavesHiddenStateToTheCodec(t *testing.T) {
	price := decimal{big.NewInt(150), -2}
	original := []decimal{price, price, {}}
	copied := copyOf(t, original)
	if dump(copied) != dump(original) || shared(copied, original) || copied[0].digits != copied[1].digits {
		t.Errorf("got %s, or memory is shared wrongly", dump(copied))
	}
	if _, err := bind(t, custom[[]decimal]{name: "c"}).Copy(original); err == nil {
		t.Error("hidden state was copied without a codec")
	}
}

func TestCopyTakesAStructInAnInterfaceOnlyAsTheWholeValue(t *testing.T) {
	b := bind(t, OneOf([]any{document{}}))
	if copied, err := b.Copy(aDocument); err != nil || dump(copied) != dump(aDocument) || shared(copied, aDocument) {
		t.Errorf("got %s, %v, or memory is shared", dump(copied), err)
	}
	if _, err := b.Copy(document{Value: aDocument}); err == nil {
		t.Error("a struct within an any was copied")
	}
}

// doubled stores only its depth, and comes back with two pointers to each node.
type doubled struct{ left, right *doubled }

func (d *doubled) MarshalText() (text []byte, err error) {
	for ; d.left != nil; d = d.left {
		text = append(text, '.')
	}
	return text, nil
}

func (d *doubled) UnmarshalText(text []byte) error {
	for range text {
		below := new(*d)
		*d = doubled{below, below}
	}
	return nil
}

func TestComparisonVisitsSharedPartsOnce(t *testing.T) {
	b := bind(t, CBOR[*doubled]())
	var d doubled
	if err := d.UnmarshalText(make([]byte, 100)); err != nil {
		t.Fatal(err)
	}
	if _, err := b.Encode(&d); err != nil {
		t.Error(err)
	}
	d.right = &doubled{d.left.left, nil}
	if _, err := b.Encode(&d); err == nil {
		t.Error("a difference beside a shared part was missed")
	}
}

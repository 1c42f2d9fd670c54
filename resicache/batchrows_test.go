package resicache

import (
	"errors"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/keys"
)

// How a batch loader's map has the row of a key that it was asked for. It may have it in both ways, or in none.
const (
	rowAsAsked = 1 << iota
	rowRespelled
	rowStates
)

// Each of three keys has its row in each way, beside each kind of key that nobody asked for.
func TestEachKeyGetsItsOwnRowAndIsAbsentOnlyIfNoRowIsUnclaimed(t *testing.T) {
	tooLong := strings.Repeat("x", keys.MaxBytes+1)
	encoder, err := keys.NewEncoder("c:", func(key string) string {
		if key == "bad" {
			return tooLong
		}
		return strings.ToLower(key)
	})
	if err != nil {
		t.Fatal(err)
	}
	asked, ids := []string{"A", "B", "C"}, []string{"c:a", "c:b", "c:c"}
	for _, unasked := range [][]string{nil, {"other"}, {""}, {"bad"}, {"other", "another"}} {
		for combination := range rowStates * rowStates * rowStates {
			states := []int{combination % rowStates, combination / rowStates % rowStates, combination / rowStates / rowStates}
			values, want := map[string]string{}, make([]row[string], len(asked))
			ifMissing := ErrNotFound
			for _, key := range unasked {
				values[key] = "someone's"
				ifMissing = errUnaskedKeys
			}
			for i, key := range asked {
				want[i].err = ifMissing
				if states[i]&rowRespelled != 0 {
					values[strings.ToLower(key)] = "respelled " + key
					want[i] = row[string]{value: "respelled " + key}
				}
				if states[i]&rowAsAsked != 0 {
					values[key] = "" // the zero value is a row too
					want[i] = row[string]{}
				}
			}
			for range 20 { // no order of the map may matter
				for i, got := range matchRows(&encoder, asked, ids, values) {
					if got.value != want[i].value || !errors.Is(got.err, want[i].err) {
						t.Fatalf("in %v, %s got %q, %v; want %q, %v", values, asked[i], got.value, got.err, want[i].value, want[i].err)
					}
				}
			}
		}
	}
}

func TestBatchMayHaveAsManyKeysAsItsLimit(t *testing.T) {
	for size, want := range map[int]error{0: nil, 9: nil, 10: nil, 11: ErrTooLarge} {
		if err := checkBatch(size, 10); !errors.Is(err, want) {
			t.Errorf("%d keys: got %v, want %v", size, err, want)
		}
	}
}

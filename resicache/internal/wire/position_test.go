package wire

import (
	"fmt"
	"testing"
)

// The script's numbers are floats, which hold its sums exactly.
func TestTheBuilderSetsTheBitsThatTheScriptReadsAtEverySize(t *testing.T) {
	for _, size := range []FilterSize{{Bits: 64, Hashes: 1}, {Bits: 1<<20 + 8, Hashes: 7}, {Bits: 300_000_008, Hashes: 30}} {
		bitmap := make([]byte, size.Bits/8)
		for n := range 20 {
			id := fmt.Sprint("rc:c:", n)
			size.Set(bitmap, id)
			h1, h2 := filterHashes(id)
			for i := range size.Hashes {
				at := uint64(float64(h1%size.Bits)+float64(i)*float64(h2%size.Bits)+float64(i*i*i)) % size.Bits
				if bitmap[at/8]&(0x80>>(at%8)) == 0 {
					t.Fatalf("of %d bits, %s lacks that of its hash %d", size.Bits, id, i)
				}
			}
		}
	}
}

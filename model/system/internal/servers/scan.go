package servers

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/resicache/resicache-go/internal/resp"
	"github.com/resicache/resicache-go/model/internal/sim"
)

// scan walks the keys in the order of a hash, which differs from server to server. As in Redis, it
// takes a page first and matches it afterwards, so a page can be empty. It knows only patterns that end in *.
func (n *Node) scan(cursor, pattern string) []byte {
	const places = 1 << 32
	from := number(cursor)
	to := from + places/n.all.ScanPages + 1
	placeOf := func(key string) int { return int(xxhash.Sum64String(n.Identity+key) % places) }
	var page []string
	for _, key := range n.Keys() {
		if place := placeOf(key); from <= place && place < to && strings.HasPrefix(key, strings.TrimSuffix(pattern, "*")) {
			page = append(page, key)
		}
	}
	slices.SortFunc(page, func(a, b string) int { return cmp.Compare(placeOf(a), placeOf(b)) })
	if to >= places {
		to = 0
	}
	return resp.AppendCommand(append(arrayOf(2), sim.Bulk(strconv.Itoa(to))...), page...)
}

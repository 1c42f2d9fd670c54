package lua_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	miniserver "github.com/alicebob/miniredis/v2/server"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// These tests have filters of real sizes, and of several shapes in one call.

const filterHeader = 64

type shape struct{ bits, hashes uint64 }

func (s shape) header(kind, grant string) string {
	return fmt.Sprintf("%s%s%010d%02d%s", kind, grant, s.bits, s.hashes, make([]byte, 15))
}

// positions are a key's bits in the stored string.
func (s shape) positions(h1, h2 uint64) (all []uint64) {
	for i := range s.hashes {
		all = append(all, 8*filterHeader+(h1+i*h2+i*i*i)%s.bits)
	}
	return all
}

func (d dice) hash() uint64 { return d.Uint64() >> 16 }

func (d dice) bytes(n int) []byte {
	random := make([]byte, n)
	for i := range random {
		random[i] = byte(d.Uint32())
	}
	return random
}

func TestEachFilterOfACallKeepsItsOwnShapeAndLifetime(t *testing.T) {
	s, d := newStill(t), dice{rand.New(rand.NewPCG(1, 0))}
	shapes := []shape{{8192, 1}, {8192, 30}, {9592, 7}, {8200, 2}, {70_008, 10}}
	for _, order := range [][]int{{0, 1, 2, 3, 4}, {4, 3, 2, 1, 0}, {1, 0, 3, 2, 4}} {
		s.mini.FlushAll()
		var keys []string
		var begins, finishes []any
		texts, lives := map[int][]byte{}, map[int]int64{}
		for _, i := range order {
			keys = append(keys, strconv.Itoa(i))
			lives[i] = d.span()
			begins = append(begins, writer(i), lives[i], "load", shapes[i].bits, shapes[i].hashes)
			texts[i] = append([]byte(shapes[i].header("1B", here+writer(i)+stamp)), make([]byte, shapes[i].bits/8)...)
		}
		check := func(when string) {
			for i, text := range texts {
				same(t, fmt.Sprintf("the filter of %+v %s", shapes[i], when), s.get(strconv.Itoa(i)), stored{string(text), lives[i]})
			}
		}
		// operate runs a script on each filter, and then on each again with other keys.
		operate := func(script *lua.Script, h1, h2 uint64, reply func(text []byte, positions []uint64) string) {
			var args []any
			var replies []string
			for n, i := range slices.Concat(order, order) {
				h1 := h1 ^ uint64(n/len(order))
				args = append(args, h1, h2)
				replies = append(replies, reply(texts[i], shapes[i].positions(h1, h2)))
			}
			same(t, "the replies to "+script.Name, s.run(script, slices.Concat(keys, keys), args...), strings.Join(replies, ","))
			check("after " + script.Name)
		}

		s.run(lua.BloomBegin, keys, begins...)
		check("at first")
		early, late, h2 := d.hash(), d.hash(), d.hash()
		operate(lua.BloomAdd, early, h2, addBits)
		for _, i := range order {
			lives[i] = d.span()
			finishes = append(finishes, here+writer(i)+stamp, lives[i])
			texts[i][1] = 'R'
		}
		s.run(lua.BloomFinish, keys, finishes...)
		operate(lua.BloomCheck, early, h2, checkBits)
		operate(lua.BloomCheck, late, h2, checkBits)
		operate(lua.BloomAdd, late, h2, addBits)
		operate(lua.BloomCheck, late, h2, checkBits)
	}
}

func addBits(text []byte, positions []uint64) (reply string) {
	for _, at := range positions {
		text[at/8] |= 0x80 >> (at % 8)
	}
	return "S"
}

func checkBits(text []byte, positions []uint64) (reply string) {
	if slices.ContainsFunc(positions, func(at uint64) bool { return text[at/8]&(0x80>>(at%8)) == 0 }) {
		return "A"
	}
	return "P"
}

func TestTheLargestCallAddsAndFindsEachOfItsKeys(t *testing.T) {
	s, d := newStill(t), dice{rand.New(rand.NewPCG(2, 0))}
	size := shape{8192, 2}
	text := append([]byte(size.header("1R", alicesGrant)), make([]byte, size.bits/8)...)
	s.put("filter", stored{string(text), 1})
	keys := slices.Repeat([]string{"filter"}, 512)
	var args []any
	h1, h2 := uint64(0), uint64(0)
	for i := range keys {
		args = append(args, h1, h2)
		addBits(text, size.positions(h1, h2))
		if i%2 == 0 { // so that neighbours share one of their hashes
			h1 = d.hash()
		} else {
			h2 = d.hash()
		}
	}
	s.run(lua.BloomAdd, keys, args...)
	same(t, "the filter", s.get("filter"), stored{string(text), 1})
	same(t, "the replies", s.run(lua.BloomCheck, keys, args...), strings.Repeat(",P", len(keys))[1:])
}

func TestAMergeKeepsEveryBitOfTheWritersAndOfItsChunk(t *testing.T) {
	const chunk = 128 << 10
	s, d := newStill(t), dice{rand.New(rand.NewPCG(3, 0))}
	size := shape{8 * (2*chunk + 3), 7}
	random := d.bytes(3 * chunk)
	for _, c := range []struct{ offset, length int }{{0, 1}, {0, chunk}, {chunk, chunk}, {2 * chunk, 3}, {2*chunk + 2, 1}, {7, 0}} {
		// Either side has random bits, or only some at the two ends of the chunk.
		for _, sparse := range [][2]bool{{false, false}, {false, true}, {true, false}} {
			writers, builder := slices.Clone(random[:size.bits/8]), slices.Clone(random[chunk+1:][:c.length])
			for side, bits := range [][]byte{writers[c.offset:][:c.length], builder} {
				if sparse[side] && c.length > 0 {
					clear(bits)
					bits[0], bits[c.length-1] = 0x80, 0x01
				}
			}
			header, life := size.header("1B", alicesGrant), d.span()
			s.put("filter", stored{header + string(writers), d.span()})
			s.put("ours", stored{text: "left by a merge that failed"})
			s.put("theirs", stored{text: "left by a merge that failed"})
			what := fmt.Sprintf("a merge of %+v, sparse %v", c, sparse)
			same(t, "the reply to "+what, s.run(lua.BloomMerge, []string{"filter"}, alicesGrant, life, c.offset, builder), "S")
			for i, bits := range builder {
				writers[c.offset+i] |= bits
			}
			same(t, "all bits and the lease after "+what, s.get("filter") == stored{header + string(writers), life}, true)
		}
	}
}

// The server only pretends to have the bits, and notes which of them a script asks for.
func TestScriptsFindAKeysBitsInTheLargestFilters(t *testing.T) {
	s, d := newStill(t), dice{rand.New(rand.NewPCG(4, 0))}
	var size shape
	var touched []uint64
	s.mini.Server().SetPreHook(func(client *miniserver.Peer, command string, args ...string) bool {
		switch command {
		case "STRLEN":
			client.WriteInt(filterHeader + int(size.bits/8))
		case "SETBIT", "GETBIT":
			at, _ := strconv.ParseUint(args[1], 10, 64) // a malformed one is 0, which is in the header
			touched = append(touched, at)
			client.WriteInt(1)
		default:
			return false
		}
		return true
	})
	for _, size = range []shape{{1<<24 + 8, 17}, {1_000_000_000, 9}, {1<<31 - 8, 30}, {1 << 31, 30}} {
		touched = nil
		s.run(lua.BloomBegin, []string{"filter"}, alice, leaseLife, "force", size.bits, size.hashes)
		same(t, "the header", s.get("filter").text+string(make([]byte, 15)), size.header("1B", here+alice+stamp))
		same(t, "its last bit", fmt.Sprint(touched), fmt.Sprint([]uint64{8*filterHeader + size.bits - 1}))
		s.run(lua.BloomFinish, []string{"filter"}, here+alice+stamp, hour)

		var args []any
		var want []uint64
		for _, h := range [][2]uint64{{0, 0}, {1<<48 - 1, 1<<48 - 1}, {size.bits - 1, size.bits}, {d.hash(), d.hash()}} {
			args = append(args, h[0], h[1])
			want = append(want, size.positions(h[0], h[1])...)
		}
		for _, script := range []*lua.Script{lua.BloomAdd, lua.BloomCheck} {
			touched = nil
			s.run(script, slices.Repeat([]string{"filter"}, len(args)/2), args...)
			same(t, fmt.Sprintf("the bits of %s in %+v", script.Name, size), fmt.Sprint(touched), fmt.Sprint(want))
		}
		s.mini.Del("filter")
	}
}

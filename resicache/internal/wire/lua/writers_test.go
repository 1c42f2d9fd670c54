package lua_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func writer(i int) string { return fmt.Sprintf("writer%05d", i) }

// operations returns the arguments of n operations.
func operations(n int, args func(i int) []any) (all [][]any) {
	for i := range n {
		all = append(all, args(i))
	}
	return all
}

func marking(i int) []any   { return []any{writer(i), long, ""} }
func unmarking(i int) []any { return []any{writer(i)} }

// together runs operations on the key in one call.
func (b *bench) together(script *lua.Script, operations [][]any) []string {
	b.Helper()
	var keys []string
	args := b.sharedArgs()
	for _, operation := range operations {
		keys = append(keys, b.key)
		args = append(args, operation...)
	}
	replies, err := b.rdb.Eval(b.Context(), script.Source, keys, args...).StringSlice()
	if err != nil {
		b.Fatal(err)
	}
	return replies
}

// commandCount is how often the server has run a command, in scripts too.
func (b *bench) commandCount(command string) int {
	stats := b.rdb.Info(b.Context(), "commandstats").Val()
	match := regexp.MustCompile(`cmdstat_` + command + `:calls=(\d+)`).FindStringSubmatch(stats)
	if match == nil {
		return 0
	}
	count, _ := strconv.Atoi(match[1])
	return count
}

func TestCallReadsAndWritesAMarkOnce(t *testing.T) {
	b := newBench(t, server.ForTest(t, server.Options{}))
	b.run(lua.Mark, alice, long, "")
	for _, call := range []struct {
		script *lua.Script
		args   func(int) []any
		sets   int
	}{
		{lua.Mark, marking, 1},
		{lua.Mark, marking, 1}, // renewals
		{lua.Invalidate, func(int) []any { return nil }, 1},
		{lua.Acquire, func(int) []any { return []any{bob, long, "refresh", ""} }, 0},
		{lua.Unmark, unmarking, 1},
	} {
		gets, sets := b.commandCount("get"), b.commandCount("set")
		b.together(call.script, operations(100, call.args))
		gets, sets = b.commandCount("get")-gets, b.commandCount("set")-sets
		if gets != 1 || sets != call.sets {
			t.Errorf("%s ran %d GETs and %d SETs, want 1 and %d", call.script.Name, gets, sets, call.sets)
		}
	}
	b.want(b.writers(), alice+".")
}

func TestOperationsOfOneCallActAsOneByOne(t *testing.T) {
	stories(t, map[string]func(*bench){
		"random calls": func(b *bench) {
			apart := *b
			apart.key += " apart"
			random := rand.New(rand.NewPCG(1, 2))
			anyWriter := func() string { return writer(random.IntN(5)) }
			anyLifetime := func() int { return 600_000 * (1 + random.IntN(3)) }
			for range 50 {
				script, args := lua.Unmark, func(int) []any { return []any{anyWriter()} }
				switch random.IntN(3) {
				case 0:
					script, args = lua.Mark, func(int) []any { return []any{anyWriter(), anyLifetime(), ""} }
				case 1:
					script, args = lua.Mark, func(int) []any { return []any{inDoubt, anyLifetime(), anyWriter()} }
				}
				all := operations(1+random.IntN(6), args)
				for i, reply := range b.together(script, all) {
					b.want(reply, apart.run(script, all[i]...))
				}
				b.want(b.writers(), apart.writers())
				difference := b.rdb.PTTL(b.Context(), b.key).Val() - b.rdb.PTTL(b.Context(), apart.key).Val()
				if difference.Abs() > 5*time.Minute {
					b.Fatalf("the TTLs differ by %v", difference)
				}
			}
		},
		"the limit falls within a call": func(b *bench) {
			replies := b.together(lua.Mark, operations(1025, marking))
			b.want(fmt.Sprint(replies[1022:]), "[SA SA F]")
			replies = b.together(lua.Mark, [][]any{{inDoubt, long, ""}, marking(0), {inDoubt, long, writer(1)}, marking(1)})
			b.want(fmt.Sprint(replies), "[F S SA F]")
		},
		"an overdue record is dropped, and takes no place": func(b *bench) {
			b.rdb.Set(b.Context(), b.key, "M"+alice+"0000000000001", time.Hour)
			b.want(b.together(lua.Mark, operations(1024, marking))[1023], "S")
			b.together(lua.Unmark, operations(1024, unmarking))
			b.want(b.stored(), "")
		},
	})
}

func TestManyWritersOnAFullServer(t *testing.T) {
	b := newBench(t, server.ForTest(t, server.Options{}))
	b.fillServer()
	b.together(lua.Mark, operations(3, marking))
	b.together(lua.Unmark, operations(2, unmarking))
	b.want(b.writers(), writer(2)+".")
}

// The first unmark empties the entry. Were it deleted then, the second could not reach it.
func TestManyWritersInAMigratingSlot(t *testing.T) {
	b := newBench(t, server.ForTest(t, server.Options{Topology: server.Cluster}))
	for _, key := range []string{"{slot}a", "{slot}b"} {
		b.key = key
		b.run(lua.Mark, marking(0)...)
	}
	err := b.servers.Reshard(t.Context(), b.key, func() {
		for _, key := range []string{"{slot}a", "{slot}b"} {
			b.key = key
			b.together(lua.Mark, operations(3, marking))
			b.together(lua.Unmark, operations(4, unmarking))
			b.want(b.stored(), "")
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}

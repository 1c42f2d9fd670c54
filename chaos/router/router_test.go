package router_test

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/router"
	"github.com/resicache/resicache-go/chaos/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, opts router.Options) (*router.Router, *redis.Client, []*server.Node) {
	t.Helper()
	nodes := server.ForTest(t, server.Options{Shards: 2}).Nodes()
	opts.Servers = []string{nodes[0].Addr(), nodes[1].Addr()}
	r, err := router.Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	client := redis.NewClient(&redis.Options{Addr: r.Addr()})
	t.Cleanup(func() {
		client.Close()
		r.Close()
	})
	return r, client, nodes
}

func keyOn(r *router.Router, server int) string {
	for i := 0; ; i++ {
		if key := "k" + strconv.Itoa(i); r.ServerOf(key) == server {
			return key
		}
	}
}

func TestScriptRunsWhereItsFirstKeyIs(t *testing.T) {
	ctx := t.Context()
	r, client, nodes := start(t, router.Options{})
	a, b := keyOn(r, 0), keyOn(r, 1)
	client.Set(ctx, a, "a", 0)
	client.Set(ctx, b, "b", 0)
	if got := nodes[1].Admin().Get(ctx, b).Val(); got != "b" {
		t.Fatalf("the second server has %q", got)
	}
	if got, err := client.MGet(ctx, b, "none", a).Result(); !reflect.DeepEqual(got, []any{"b", nil, "a"}) {
		t.Errorf("MGET = %v, %v", got, err)
	}
	if got, err := client.Eval(ctx, "return redis.call('DEL', KEYS[1], KEYS[2])", []string{a, b}).Int(); got != 1 {
		t.Errorf("the script deleted %d keys, %v; want only its first", got, err)
	}
	client.Set(ctx, a, "a", 0)
	if got, err := client.Del(ctx, a, b).Result(); got != 2 {
		t.Errorf("DEL = %d, %v", got, err)
	}
	if stats := r.Stats(); stats.Split != 2 || stats.Misrouted != 1 {
		t.Errorf("%+v", stats)
	}
}

func TestKeylessCommands(t *testing.T) {
	for _, forward := range []bool{false, true} {
		_, client, _ := start(t, router.Options{ForwardKeyless: forward})
		for _, command := range [][]any{{"INFO", "server"}, {"TIME"}, {"EVAL", "return 1", 0}} {
			if err := client.Do(t.Context(), command...).Err(); (err == nil) != forward {
				t.Errorf("ForwardKeyless %v: %v gave %v", forward, command, err)
			}
		}
	}
}

func TestHashTags(t *testing.T) {
	for _, tags := range []bool{false, true} {
		r, _, _ := start(t, router.Options{HashTags: tags})
		used := map[int]bool{}
		for i := range 32 {
			used[r.ServerOf("{tag}"+strconv.Itoa(i))] = true
		}
		if (len(used) == 1) != tags {
			t.Errorf("HashTags %v: keys of one tag went to %d servers", tags, len(used))
		}
	}
}

func TestBadServersAreRefused(t *testing.T) {
	for _, servers := range [][]string{nil, {"127.0.0.1"}, {"not an address"}} {
		if _, err := router.Start(router.Options{Servers: servers}); err == nil {
			t.Errorf("%q was accepted", servers)
		}
	}
}

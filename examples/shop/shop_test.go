package shop_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/resicache"
)

func TestAWriteShowsAtOnceOnAnotherInstance(t *testing.T) {
	for _, strategy := range []shop.Strategy{shop.Mutex, shop.Logical} {
		s := newSite(t)
		a, b := s.start(shop.Config{Strategy: strategy}), s.start(shop.Config{Strategy: strategy})
		s.expect(a, "GET /shops/1", "", 200, `{"id":1,"version":1,"slug":"shop-1","name":"Shop 1","address":"1 Market Street","type_id":2}`)
		s.expect(b, "GET /shops/1", "", 200, `"Shop 1"`)
		s.expectQueries(1)
		s.expect(a, "PUT /shops/1", cafe, 200, `"version":2`)
		s.expect(b, "GET /shops/1", "", 200, `"version":2,"slug":"cafe","name":"Cafe"`)

		s.expect(b, "GET /shops/101", "", 404, "no such shop") // which is now cached
		s.expect(a, "POST /shops", `{"slug":"odd","name":"'); DROP TABLE shops; --","address":"北京","type_id":1}`, 201, `"id":101`)
		s.expect(b, "GET /shops/101", "", 200, `"name":"'); DROP TABLE shops; --","address":"北京"`)
	}
}

func TestOneTransactionChangesTheRowBothSlugsAndBothLists(t *testing.T) {
	for _, config := range []shop.Config{{}, {Strategy: shop.Logical, LocalEntries: 100}} {
		s := newSite(t)
		a, b := s.start(config), s.start(config)
		for range 2 {
			s.expect(b, "GET /shops/1", "", 200, "Shop 1")
			s.expect(b, "GET /shops/by-slug/shop-1", "", 200, `"id":1,`)
			s.expect(b, "GET /shops/by-slug/cafe", "", 404, "no such shop")
			s.expect(b, "GET /shop-types/1/shops", "", 200, `[{"id":3,`)
			s.expect(b, "GET /shop-types/2/shops", "", 200, `[{"id":1,`)
			s.expect(b, "GET /shop-types/2/shops?page=2", "", 200, `[{"id":61,`)
			s.expect(b, "GET /shop-types/3/shops", "", 200, `[{"id":2,`)
			s.expectQueries(7)
		}
		s.expect(a, "PUT /shops/1", cafe, 200, "Cafe")
		s.expect(b, "GET /shop-types/1/shops", "", 200, `[{"id":3,`)
		s.expectQueries(7) // the other list is still cached
		s.expect(b, "GET /shops/1", "", 200, "Cafe")
		s.expect(b, "GET /shops/by-slug/shop-1", "", 404, "no such shop")
		s.expect(b, "GET /shops/by-slug/cafe", "", 200, `"id":1,`)
		s.expect(b, "GET /shop-types/2/shops", "", 200, `[{"id":4,`)
		s.expect(b, "GET /shop-types/2/shops?page=2", "", 200, `[{"id":64,`)
		s.expect(b, "GET /shop-types/3/shops", "", 200, `[{"id":1,`)
	}
}

func TestAListGrowsOntoASecondPage(t *testing.T) {
	s := newSite(t)
	in := s.start(shop.Config{})
	add := func(n int) {
		s.expect(in, "POST /shops", fmt.Sprintf(`{"slug":"tea-%d","name":"Tea","address":"Here","type_id":4}`, n), 201, "Tea")
	}
	s.expect(in, "GET /shop-types/4/shops", "", 404, "no such shop type")
	s.expectQueries(0)
	s.expect(in, "POST /shop-types", `{"name":"Tea"}`, 201, `"id":4`)
	for n := range shop.PageSize {
		add(n)
	}
	s.expect(in, "GET /shop-types/4/shops", "", 200, `"tea-19","name":"Tea","address":"Here","type_id":4}],"more":false}`)
	for range 2 { // loaded, then cached
		s.expect(in, "GET /shop-types/4/shops?page=2", "", 200, `{"shops":[],"more":false}`)
	}
	add(shop.PageSize)
	s.expect(in, "GET /shop-types/4/shops", "", 200, `"tea-19","name":"Tea","address":"Here","type_id":4}],"more":true}`)
	s.expect(in, "GET /shop-types/4/shops?page=2", "", 200, `[{"id":121,`)
}

func TestTypesStayInOrder(t *testing.T) {
	s := newSite(t)
	a, b := s.start(shop.Config{}), s.start(shop.Config{})
	const coffee, bakery = `{"id":3,"name":"Coffee","position":10},`, `{"id":1,"name":"Bakery","position":20}`
	s.expect(b, "GET /shop-types", "", 200, "["+coffee+bakery+`,{"id":2,`)
	s.expect(a, "POST /shop-types", `{"name":"Tea","position":10}`, 201, `"id":4`)
	s.expect(b, "GET /shop-types", "", 200, "["+coffee+`{"id":4,"name":"Tea","position":10},`+bakery)
	s.expect(a, "PUT /shop-types/2", `{"name":"Maps","position":-1}`, 200, `"id":2`)
	s.expect(b, "GET /shop-types", "", 200, `[{"id":2,"name":"Maps","position":-1},`+coffee)

	tx, err := s.Begin(t.Context())
	s.must(err)
	for range shop.MaxTypes - 4 {
		_, err := tx.InsertType(t.Context(), shop.TypeFields{Name: "More"})
		s.must(err)
	}
	s.must(tx.Commit(t.Context()))
	s.expect(a, "POST /shop-types", `{"name":"Tea"}`, 409, "1000 shop types")
}

func TestTheBloomGuardStopsAbsentIDsAndLearnsNewOnes(t *testing.T) {
	s := newSite(t)
	a, b := s.start(shop.Config{Store: resicache.StoreOptions{MarkTTL: 30 * time.Millisecond}}), s.start(shop.Config{})
	s.must(a.Shops.RebuildBloom(t.Context()))
	for id := 101; id < 121; id++ {
		s.expect(a, fmt.Sprint("GET /shops/", id), "", 404, "no such shop")
	}
	s.expectQueries(0)
	s.expect(a, "GET /shops/100", "", 200, `"id":100`)
	s.expect(b, "POST /shops", cafe, 201, `"id":101`)
	s.expect(a, "GET /shops/101", "", 200, "Cafe")
	s.expect(a, "GET /metrics", "", 200, `resicache_status="rejected"} 20`)
}

func TestLogicalExpiryAnswersWhileTheOriginHangs(t *testing.T) {
	s := newSite(t)
	in := s.start(shop.Config{Strategy: shop.Logical, TTL: time.Millisecond})
	s.expect(in, "GET /shops/1", "", 200, "Shop 1")
	release := make(chan struct{})
	defer close(release)
	s.beforeRead = func() { <-release }
	for s.queries.Load() < 2 && !t.Failed() { // until the reload has begun
		s.expect(in, "GET /shops/1", "", 200, "Shop 1")
	}
	s.expect(in, "GET /shops/1", "", 200, "Shop 1")
	s.expectQueries(2)
}

func TestJitterSpreadsTheTTLs(t *testing.T) {
	for disable, spread := range map[resicache.Protection]bool{0: true, resicache.Jitter: false} {
		s := newSite(t)
		in := s.start(shop.Config{Disable: disable})
		ttls := map[time.Duration]bool{}
		for id := 1; id <= 10; id++ {
			s.expect(in, fmt.Sprint("GET /shops/", id), "", 200, "Shop")
			ttls[s.redis.TTL(fmt.Sprint("rc:shop:", id))] = true
		}
		if ttls[0] || len(ttls) > 1 != spread {
			t.Errorf("with Disable %v the TTLs are %v", disable, ttls)
		}
	}
}

func TestACommitThatRollsBackLeavesItsKeysCacheable(t *testing.T) {
	s := newSite(t)
	in := s.start(shop.Config{})
	s.expect(in, "PUT /shops/1", strings.Replace(cafe, "3", "9", 1), 422, "type_id is no shop type")
	for range 2 {
		s.expect(in, "GET /shops/1", "", 200, `"version":1`)
		s.expect(in, "GET /shops/by-slug/shop-1", "", 200, `"version":1`)
		s.expect(in, "GET /shop-types/2/shops", "", 200, `[{"id":1,"version":1`)
	}
	s.expectQueries(3)
}

func TestATransactionThatFailsEarlyLeavesItsKeysCached(t *testing.T) {
	s := newSite(t)
	in := s.start(shop.Config{})
	s.expect(in, "GET /shops/1", "", 200, `"version":1`)
	s.expect(in, "PUT /shops/1", cafeAt("shop-2"), 409, "another shop has this slug")
	s.expect(in, "GET /shops/1", "", 200, `"version":1`)
	s.expectQueries(1)
}

func TestConcurrentWritesAllCommit(t *testing.T) {
	s := newSite(t)
	both := []*shop.Instance{s.start(shop.Config{}), s.start(shop.Config{})}
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			s.expect(both[i%2], "PUT /shops/1", cafe, 200, "Cafe")
			s.expect(both[i%2], "POST /shops", cafeAt(fmt.Sprint("cafe-", i)), 201, "Cafe")
			s.expect(both[i%2], "GET /shops/1", "", 200, "Cafe")
		})
	}
	all.Wait()
	s.expect(both[0], "GET /shops/1", "", 200, `"version":9`)
	s.expect(both[0], "GET /shops/108", "", 200, "Cafe")
}

func TestRedisFailsBetweenCommitAndUnmark(t *testing.T) {
	s := newSite(t)
	in := s.start(shop.Config{})
	s.expect(in, "GET /shops/1", "", 200, `"version":1`)
	s.expect(in, "GET /healthz", "", 200, `"status":"ok"`)
	s.inject(proxy.Rule{Fault: proxy.Loading, ScriptName: "unmark"})
	s.expect(in, "PUT /shops/1", cafe, 202, `"version":2`)
	s.inject(proxy.Rule{Fault: proxy.Loading})
	s.expect(in, "PUT /shops/1", cafe, 503, "nothing was written")
	s.expect(in, "GET /shops/1", "", 200, `"version":2`)
	s.expect(in, "GET /healthz", "", 200, `"status":"degraded"`)
	s.expect(in, "GET /metrics", "", 200, "\nresicache_backlog 5\n") // the row, two slugs and two tags

	s.proxy.Heal()
	s.await(in, "GET /healthz", `"status":"ok"`)
	s.expect(in, "GET /shops/1", "", 200, `"version":2`)
}

func TestTheDatabaseFails(t *testing.T) {
	s := newSite(t)
	in := s.start(shop.Config{})
	s.expect(in, "GET /shops/1", "", 200, "Shop 1")
	s.must(s.Close())
	s.expect(in, "GET /shops/1", "", 200, "Shop 1")
	s.expect(in, "GET /shops/2", "", 500, `{"error":"the database failed"}`)
	s.expect(in, "PUT /shops/1", cafe, 500, `{"error":"the database failed"}`)
	s.expect(in, "GET /healthz", "", 503, `"status":"down"`)
	for _, err := range s.ShopIDs(t.Context()) {
		if err != nil {
			return
		}
	}
	t.Error("the scan of ids ended as if there were no shops")
}

func TestBadInput(t *testing.T) {
	s := newSite(t)
	in := s.start(shop.Config{})
	for _, c := range []struct {
		call, body string
		status     int
		part       string
	}{
		{"GET /shops/abc", "", 400, "positive 64-bit integer"},
		{"GET /shops/0", "", 400, "positive"},
		{"PUT /shops/9223372036854775808", cafe, 400, "64-bit"},
		{"PUT /shops/999", cafe, 404, "no such shop"},
		{"PUT /shop-types/9", `{"name":"Tea"}`, 404, "no such shop type"},
		{"GET /shops/by-slug/Shop-1", "", 400, "1 to 64 of a-z"},
		{"GET /shops/by-slug/" + strings.Repeat("a", 65), "", 400, "1 to 64"},
		{"GET /shops/by-slug/a%0A", "", 400, "1 to 64"},
		{"GET /shop-types/x/shops", "", 400, "positive"},
		{"GET /shop-types/1/shops?page=0", "", 400, "from 1 to 10000"},
		{"GET /shop-types/1/shops?page=10001", "", 400, "from 1 to 10000"},
		{"GET /shop-types/1/shops?page=two", "", 400, "from 1 to 10000"},
		{"POST /shops", cafeAt(""), 422, "the slug must be"},
		{"POST /shops", cafeAt("shop-1"), 409, "another shop has this slug"},
		{"DELETE /shops/1", "", 405, ""},
		{"POST /shops", "", 415, "application/json"},
		{"POST /shops", strings.Repeat(" ", shop.MaxBodyBytes) + cafe, 413, "over 16384 bytes"},
		{"POST /shops", "{", 400, "one JSON object"},
		{"POST /shops", "[]", 400, "one JSON object"},
		{"POST /shops", cafe + "}", 400, "one JSON object"},
		{"POST /shops", "{\"name\":\"\xff\"}", 400, "UTF-8"},
		{"POST /shops", `{"id":7}`, 400, `unknown field \"id\"`},
		{"POST /shops", `{"type_id":"3"}`, 400, "type_id must be of type int64"},
		{"POST /shops", "null", 422, "type_id is required"},
		{"POST /shops", `{"type_id":1,"name":"A"}`, 422, "address is required"},
		{"POST /shops", strings.Replace(cafe, "3", "9", 1), 422, "no shop type"},
		{"POST /shop-types", `{"name":" "}`, 422, "name is required"},
		{"POST /shop-types", `{"name":"a\u0000"}`, 422, "control character"},
		{"POST /shop-types", `{"name":"` + strings.Repeat("é", 201) + `"}`, 422, "over 200 characters"},
		{"POST /shop-types", `{"name":"Tea","position":1e10}`, 400, "position must be of type int32"},
	} {
		s.expect(in, c.call, c.body, c.status, c.part)
	}
	s.expect(in, "GET /shops/101", "", 404, "no such shop")
}

func TestBadConfig(t *testing.T) {
	s := newSite(t)
	rdb := redis.NewClient(&redis.Options{Addr: s.redis.Addr()})
	defer rdb.Close()
	if _, err := shop.NewInstance(rdb, s, shop.Config{Strategy: "other"}); err == nil || !strings.Contains(err.Error(), `"mutex" or "logical"`) {
		t.Errorf("got %v", err)
	}
	if _, err := shop.NewInstance(rdb, s, shop.Config{TTL: -1}); !errors.Is(err, resicache.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

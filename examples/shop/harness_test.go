package shop_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/examples/shop"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const cafe = `{"slug":"cafe","name":"Cafe","address":"1 High Street","type_id":3}`

// site is a Redis, whose keys never expire, and an origin of 100 shops with hooks.
type site struct {
	*testing.T
	*shop.DB
	redis      *miniredis.Miniredis
	proxy      *proxy.Proxy // between every instance and Redis
	queries    atomic.Int64
	beforeRead func()
}

func newSite(t *testing.T) *site {
	s := &site{T: t, redis: miniredis.RunT(t), proxy: proxy.New(proxy.Options{}), beforeRead: func() {}}
	t.Cleanup(func() { s.must(s.proxy.Close()) })
	var err error
	s.DB, err = shop.OpenDB(t.Context(), filepath.Join(t.TempDir(), "odd ?#% name.db"))
	s.must(err)
	t.Cleanup(func() { s.must(s.Close()) })
	s.must(s.Seed(t.Context(), 100))
	return s
}

func (s *site) Shop(ctx context.Context, id int64) (shop.Shop, error) {
	s.queries.Add(1)
	s.beforeRead()
	return s.DB.Shop(ctx, id)
}

func (s *site) ShopBySlug(ctx context.Context, slug string) (shop.Shop, error) {
	s.queries.Add(1)
	return s.DB.ShopBySlug(ctx, slug)
}

func (s *site) Page(ctx context.Context, key shop.PageKey) (shop.Page, error) {
	s.queries.Add(1)
	return s.DB.Page(ctx, key)
}

func (s *site) inject(rule proxy.Rule) {
	_, err := s.proxy.Add(rule)
	s.must(err)
}

// cafeAt is cafe under another slug.
func cafeAt(slug string) string { return strings.Replace(cafe, "cafe", slug, 1) }

func (s *site) must(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

func (s *site) start(config shop.Config) *shop.Instance {
	rdb := redis.NewClient(&redis.Options{Addr: s.redis.Addr(), Dialer: s.proxy.Dial, MaxRetries: -1})
	s.Cleanup(func() { s.must(rdb.Close()) })
	config.Store.Timeout = time.Minute
	instance, err := shop.NewInstance(rdb, s, config)
	s.must(err)
	s.Cleanup(func() { s.must(instance.Close()) })
	return instance
}

func send(to http.Handler, call, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(call, " ")
	request, response := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	if body != "" {
		request.Header.Set("Content-Type", "application/json; charset=utf-8")
	}
	to.ServeHTTP(response, request)
	return response
}

func (s *site) expect(to http.Handler, call, body string, status int, part string) {
	s.Helper()
	if got := send(to, call, body); got.Code != status || !strings.Contains(got.Body.String(), part) {
		s.Errorf("%s %.60s: got %d %s, want %d with %s", call, body, got.Code, got.Body, status, part)
	}
}

func (s *site) await(to http.Handler, call, part string) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(send(to, call, "").Body.String(), part); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("%s never gave %s", call, part)
		}
	}
}

func (s *site) expectQueries(want int64) {
	if s.Helper(); s.queries.Load() != want {
		s.Errorf("got %d origin queries, want %d", s.queries.Load(), want)
	}
}

package postgres_test

import (
	"crypto/rand"
	"database/sql"
	"flag"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/examples/shop/internal/pgtest"
	"github.com/resicache/resicache-go/examples/shop/postgres"
)

func TestMain(m *testing.M) {
	logging.Disable()
	slog.SetDefault(slog.New(slog.DiscardHandler)) // the shop logs each fault
	_ = flag.Set("test.parallel", "4")             // the tests mostly wait
	goleak.VerifyTestMain(m)
}

// site is a Redis and a new database, on servers that other tests share.
type site struct {
	*testing.T
	primary, replica *pgtest.Server // replica may be nil
	database         string
	redis            *server.Deployment
	// other is another program's pool: its writes fill the outbox.
	other *sql.DB
}

func newSite(t *testing.T, primary, replica *pgtest.Server, shops int) *site {
	s := &site{T: t, primary: primary, replica: replica, database: "shop_" + strings.ToLower(rand.Text())}
	s.redis = server.ForTest(t, server.Options{})
	_, err := primary.Psql(t.Context(), "postgres", "CREATE DATABASE "+s.database)
	s.must(err)
	db, err := postgres.Open(t.Context(), primary.URL(s.database), "")
	s.must(err)
	defer db.Close()
	s.must(db.Seed(t.Context(), shops))
	s.other = s.connect(primary.URL(s.database) + "&search_path=resicache_shop")
	return s
}

func (s *site) connect(url string) *sql.DB {
	pool, err := sql.Open("pgx", url)
	s.must(err)
	pool.SetMaxIdleConns(8)
	s.Cleanup(func() { s.must(pool.Close()) })
	return pool
}

// instance is the service, with connections of its own. It reaches Redis through its proxy.
type instance struct {
	*shop.Instance
	db    *postgres.DB
	proxy *proxy.Proxy
	// crash cuts the instance from Redis before it stops it, so that it cannot tidy up there.
	crash func()
}

// serviceName marks the instances' connections to the primary.
const serviceName = "shop"

// start starts an instance, which follows the outbox if told to.
func (s *site) start(config shop.Config, follows bool) *instance {
	var replicaURL string
	if s.replica != nil {
		replicaURL = s.replica.URL(s.database)
	}
	in := &instance{proxy: proxy.New(proxy.Options{})}
	var err error
	in.db, err = postgres.Open(s.Context(), s.primary.URL(s.database)+"&application_name="+serviceName, replicaURL)
	s.must(err)
	rdb := redis.NewClient(&redis.Options{Addr: s.redis.Addr(), Dialer: in.proxy.Dial})
	in.Instance, err = shop.NewInstance(rdb, in.db, config)
	s.must(err)
	stopFollowing := func() {}
	if follows {
		stopFollowing = in.db.Follow(s.Context(), in.Instance)
	}
	in.crash = sync.OnceFunc(func() {
		s.must(in.proxy.Close())
		s.must(rdb.Close())
		stopFollowing()
		_ = in.Close() // it reports what it could not tell Redis
		s.must(in.db.Close())
	})
	s.Cleanup(in.crash)
	return in
}

func (s *site) inject(in *instance, rule proxy.Rule) *proxy.Active {
	active, err := in.proxy.Add(rule)
	s.must(err)
	return active
}

// redisDown fails every command. Redis keeps its entries, so a lost invalidation would show.
var redisDown = proxy.Rule{Fault: proxy.Reset}

func (s *site) psql(statements string) error {
	_, err := s.primary.Psql(s.Context(), s.database, "SET search_path = resicache_shop; "+statements)
	return err
}

func (s *site) outboxRows() (rows int) {
	s.must(s.other.QueryRowContext(s.Context(), `SELECT count(*) FROM outbox`).Scan(&rows))
	return rows
}

func (s *site) awaitEmptyOutbox() {
	s.Helper()
	s.await("the outbox to empty", func() bool { return s.outboxRows() == 0 })
}

// awaitReplica returns once the replica has all that the primary has now.
func (s *site) awaitReplica() {
	var written string
	s.must(s.other.QueryRowContext(s.Context(), `SELECT pg_current_wal_lsn()::text`).Scan(&written))
	replica := s.connect(s.replica.URL("postgres"))
	s.await("the replica to catch up", func() (done bool) {
		s.must(replica.QueryRowContext(s.Context(), `SELECT pg_last_wal_replay_lsn() >= $1::pg_lsn`, written).Scan(&done))
		return done
	})
}

func (s *site) await(what string, done func() bool) {
	if s.Helper(); !eventually(done) {
		s.Fatalf("waited a minute for %s", what)
	}
}

func eventually(done func() bool) bool {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (s *site) must(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

func send(to http.Handler, call, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(call, " ")
	request, response := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	to.ServeHTTP(response, request)
	return response
}

func (s *site) expect(to http.Handler, call, body string, status int, part string) {
	s.Helper()
	if got := send(to, call, body); got.Code != status || !strings.Contains(got.Body.String(), part) {
		s.Errorf("%s: got %d %.200s, want %d with %s", call, got.Code, got.Body, status, part)
	}
}

package postgres_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/examples/shop/internal/pgtest"
	"github.com/resicache/resicache-go/examples/shop/postgres"
	"github.com/resicache/resicache-go/resicache"
)

const cafe = `{"slug":"cafe","name":"Cafe","address":"1 High Street","type_id":3}`

// patient keeps a slow machine from looking like an outage. Entries outlive any test.
var patient = shop.Config{Store: resicache.StoreOptions{Timeout: time.Minute}}

func TestOnPostgres(t *testing.T) {
	primary := pgtest.Start(t)
	for name, test := range map[string]func(*site){
		"the service's own writes":           (*site).ownWrites,
		"two updates of one shop":            (*site).overlappingUpdates,
		"writes by psql":                     (*site).psqlWrites,
		"an insert that the Bloom guard hid": (*site).psqlInsert,
		"more rows than a batch":             (*site).bulkUpdate,
		"TRUNCATE":                           (*site).truncate,
		"commits out of id order":            (*site).commitsOutOfOrder,
		"Redis goes down, then the service":  (*site).outage,
		"a follower that hangs":              (*site).hungFollower,
		"instances that create the schema":   (*site).startTogether,
		"a replica that fails":               (*site).brokenReplica,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSite(t, primary, nil, 100))
		})
	}
}

// cache reads paths, and fails unless each is then served with no load.
func (s *site) cache(in *instance, paths ...string) {
	s.Helper()
	loads := func() uint64 {
		return in.Shops.Stats().Loads + in.Slugs.Stats().Loads + in.Pages.Stats().Loads + in.Types.Stats().Loads
	}
	s.await("the reads to be cached", func() bool {
		before := loads()
		for _, path := range paths {
			send(in, "GET "+path, "")
		}
		return loads() == before
	})
}

func (s *site) ownWrites() {
	a, b := s.start(patient, false), s.start(patient, false)
	s.cache(b, "/shops/1", "/shops/101", "/shops/by-slug/shop-1", "/shops/by-slug/cafe", "/shop-types/2/shops?page=2", "/shop-types/3/shops")
	s.expect(a, "PUT /shops/1", cafe, 200, `"version":2`)
	s.expect(b, "GET /shops/1", "", 200, "Cafe")
	s.expect(b, "GET /shops/by-slug/shop-1", "", 404, "no such shop")
	s.expect(b, "GET /shops/by-slug/cafe", "", 200, `"id":1,`)
	s.expect(b, "GET /shop-types/2/shops?page=2", "", 200, `{"shops":[{"id":64,`)
	s.expect(b, "GET /shop-types/3/shops", "", 200, `{"shops":[{"id":1,`)
	s.expect(a, "POST /shops", strings.Replace(cafe, "cafe", "bar", 1), 201, `"id":101`)
	s.expect(b, "GET /shops/101", "", 200, `"bar"`)
	s.expect(a, "POST /shop-types", `{"name":"Tea","position":-1}`, 201, `"id":4`)
	s.expect(a, "PUT /shop-types/4", `{"name":"Maps","position":-1}`, 200, `"id":4`)
	s.expect(b, "GET /shop-types", "", 200, `[{"id":4,"name":"Maps"`)

	s.expect(a, "PUT /shops/2", cafe, 409, "another shop has this slug")
	s.expect(a, "PUT /shops/1", strings.Replace(cafe, "3", "9", 1), 422, "no shop type")
	s.expect(a, "PUT /shops/9223372036854775807", cafe, 404, "no such shop")
	if rows := s.outboxRows(); rows != 0 {
		s.Errorf("the service left %d rows in the outbox", rows)
	}
}

// The second update must invalidate the slug that the first gave, although that had not committed when it began.
func (s *site) overlappingUpdates() {
	a, b, reader := s.start(patient, false), s.start(patient, false), s.start(patient, false)
	holdMarks := proxy.Rule{Fault: proxy.Latency, Delay: time.Minute, Key: "rc:shop:1"}
	heldA, heldB := s.inject(a, holdMarks), s.inject(b, holdMarks)
	var first, second sync.WaitGroup
	first.Go(func() { s.expect(a, "PUT /shops/1", cafe, 200, `"version":2`) })
	s.await("the first to reach its commit", func() bool { return heldA.Fired() > 0 })
	second.Go(func() { s.expect(b, "PUT /shops/1", strings.Replace(cafe, "cafe", "bar", 1), 200, `"version":3`) })
	s.await("the second to wait for the row", func() (waits bool) {
		s.must(s.other.QueryRowContext(s.Context(), `SELECT count(*) > 0 FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event_type = 'Lock'`).Scan(&waits))
		return waits
	})
	heldA.Remove()
	first.Wait()
	s.cache(reader, "/shops/by-slug/cafe")
	heldB.Remove()
	second.Wait()
	s.expect(reader, "GET /shops/by-slug/cafe", "", 404, "no such shop")
}

func (s *site) psqlWrites() {
	s.start(patient, true)
	reader := s.start(shop.Config{LocalEntries: 100, Store: patient.Store}, false)
	type read struct {
		path   string
		status int
		part   string
	}
	for statements, reads := range map[string][]read{
		`UPDATE shops SET slug = 'cafe', type_id = 3 WHERE id = 1`: {
			{"/shops/1", 200, "cafe"},
			{"/shops/by-slug/shop-1", 404, ""},
			{"/shops/by-slug/cafe", 200, `"id":1,`},
			{"/shop-types/2/shops?page=2", 200, `[{"id":64,`},
			{"/shop-types/3/shops", 200, `[{"id":1,`},
		},
		`DELETE FROM shops WHERE id = 3`: {
			{"/shops/3", 404, ""},
			{"/shops/by-slug/shop-3", 404, ""},
			{"/shop-types/1/shops", 200, `[{"id":6,`},
		},
		`UPDATE types SET name = 'Maps' WHERE id = 2`: {
			{"/shop-types", 200, "Maps"},
		},
		`SET session_replication_role = replica; UPDATE shops SET name = 'Restored' WHERE id = 98`: {
			{"/shops/98", 200, "Restored"},
		},
		`CREATE ROLE clerk; GRANT USAGE ON SCHEMA resicache_shop TO clerk; GRANT SELECT, UPDATE ON shops TO clerk;
		 SET ROLE clerk; RESET search_path; UPDATE resicache_shop.shops SET name = 'Clerk' WHERE id = 99`: {
			{"/shops/99", 200, "Clerk"},
		},
	} {
		for _, r := range reads {
			s.cache(reader, r.path)
		}
		s.must(s.psql(statements))
		s.awaitEmptyOutbox()
		for _, r := range reads {
			s.expect(reader, "GET "+r.path, "", r.status, r.part)
		}
	}
	if err := s.psql(`UPDATE shops SET slug = repeat('a', 65) WHERE id = 1`); err == nil {
		s.Error("psql stored a slug that the service would refuse")
	}
}

func (s *site) psqlInsert() {
	config := patient
	config.Store.MarkTTL = 100 * time.Millisecond // a Bloom build waits it out
	in := s.start(config, true)
	s.must(in.Shops.RebuildBloom(s.Context()))
	s.cache(in, "/shops/101", "/shops/by-slug/new", "/shop-types/1/shops?page=2")
	if in.Shops.Stats().Rejected == 0 {
		s.Error("the Bloom guard let the absent id pass")
	}
	s.must(s.psql("COPY shops (slug, name, address, type_id) FROM stdin;\nnew\tNew\tHere\t1\n\\.\n"))
	s.awaitEmptyOutbox()
	s.expect(in, "GET /shops/101", "", 200, "New")
	s.expect(in, "GET /shops/by-slug/new", "", 200, "New")
	s.expect(in, "GET /shop-types/1/shops?page=2", "", 200, "New")
}

func (s *site) bulkUpdate() {
	in := s.start(patient, true)
	s.start(patient, true)
	s.start(patient, true)
	for id := 1; id <= 100; id++ {
		s.cache(in, fmt.Sprint("/shops/", id))
	}
	s.must(s.psql(`BEGIN;
		INSERT INTO shops (slug, name, address, type_id) SELECT 'more-' || n, 'More', 'Here', 1 FROM generate_series(1, 1200) n;
		UPDATE shops SET name = 'Sold' WHERE id <= 100;
		COMMIT`))
	s.awaitEmptyOutbox()
	for id := 1; id <= 100; id++ {
		s.expect(in, fmt.Sprint("GET /shops/", id), "", 200, "Sold")
	}
}

func (s *site) truncate() {
	in := s.start(patient, true)
	s.cache(in, "/shops/1", "/shops/by-slug/shop-1", "/shop-types/2/shops")
	s.must(s.psql(`TRUNCATE shops`))
	s.awaitEmptyOutbox()
	s.expect(in, "GET /shops/1", "", 404, "no such shop")
	s.expect(in, "GET /shops/by-slug/shop-1", "", 404, "no such shop")
	s.expect(in, "GET /shop-types/2/shops", "", 200, `{"shops":[],"more":false}`)
	s.must(s.psql(`TRUNCATE types CASCADE`))
	s.awaitEmptyOutbox()
	s.expect(in, "GET /shop-types", "", 200, "[]")
}

// holdInvalidation has psql rename shop 2, and returns once in has read that from the outbox and is waiting for Redis.
func (s *site) holdInvalidation(in *instance) *proxy.Active {
	held := s.inject(in, proxy.Rule{Fault: proxy.Latency, Delay: time.Minute, Key: "rc:shop:2"})
	s.must(s.psql(`UPDATE shops SET name = 'Second' WHERE id = 2`))
	s.await("the follower to read the outbox", func() bool { return held.Fired() > 0 })
	return held
}

func (s *site) commitsOutOfOrder() {
	in := s.start(patient, true)
	s.cache(in, "/shops/1", "/shops/2")
	first, err := s.other.BeginTx(s.Context(), nil)
	s.must(err)
	_, err = first.ExecContext(s.Context(), `UPDATE shops SET name = 'First' WHERE id = 1`)
	s.must(err)
	held := s.holdInvalidation(in)
	s.must(first.Commit())
	held.Remove()
	s.awaitEmptyOutbox()
	s.expect(in, "GET /shops/1", "", 200, "First")
	s.expect(in, "GET /shops/2", "", 200, "Second")
}

func (s *site) outage() {
	reader, follower := s.start(patient, false), s.start(patient, true)
	s.cache(reader, "/shops/1", "/shops/2")
	s.inject(follower, redisDown)
	s.must(s.psql(`UPDATE shops SET name = 'Without Redis' WHERE id = 1`))
	s.await("an invalidation to fail", func() bool { return follower.Store.Health().Backlog > 0 })
	time.Sleep(200 * time.Millisecond) // for a follower that would delete the rows anyway
	follower.crash()
	s.must(s.psql(`UPDATE shops SET name = 'Without a follower' WHERE id = 2`))
	s.expect(reader, "GET /shops/1", "", 200, "Shop 1")

	s.start(patient, true)
	s.awaitEmptyOutbox()
	s.expect(reader, "GET /shops/1", "", 200, "Without Redis")
	s.expect(reader, "GET /shops/2", "", 200, "Without a follower")
}

func (s *site) hungFollower() {
	hung := s.start(patient, true)
	s.cache(hung, "/shops/2")
	s.holdInvalidation(hung)
	other := s.start(patient, true)
	s.awaitEmptyOutbox()
	s.expect(other, "GET /shops/2", "", 200, "Second")
}

func (s *site) startTogether() {
	s.must(s.psql(`DROP SCHEMA resicache_shop CASCADE`))
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			db, err := postgres.Open(s.Context(), s.primary.URL(s.database), "")
			if err != nil {
				s.Error(err)
				return
			}
			_ = db.Close()
		})
	}
	all.Wait()
}

func (s *site) brokenReplica() {
	// A database with no tables fails every query.
	_, err := s.primary.Psql(s.Context(), "postgres", "CREATE DATABASE empty")
	s.must(err)
	db, err := postgres.Open(s.Context(), s.primary.URL(s.database), s.primary.URL("empty"))
	s.must(err)
	defer db.Close()
	config := shop.Config{TTL: time.Millisecond, Store: resicache.StoreOptions{Timeout: time.Minute, ReplicaLag: time.Millisecond}}
	in, err := shop.NewInstance(s.redis.TestClient(s), db, config)
	s.must(err)
	defer in.Close()
	s.await("a load to try the replica", func() (tried bool) {
		s.expect(in, "GET /shops/1", "", http.StatusOK, "Shop 1")
		s.must(s.other.QueryRowContext(s.Context(), `SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = 'empty' AND query LIKE '%FROM shops%'`).Scan(&tried))
		return tried
	})
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	_, err := postgres.Open(t.Context(), "postgres://shop:hunter2@127.0.0.1:port/shop", "")
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

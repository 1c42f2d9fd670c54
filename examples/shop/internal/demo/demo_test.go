package demo

import (
	"bufio"
	"context"
	"flag"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/examples/shop/internal/pgtest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	_ = flag.Set("test.parallel", "6") // the stories mostly wait
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// open is patient with Redis: on a busy machine a slow reply would count as an outage.
func open(t *testing.T, redisURL string) *World {
	w, err := Open(t.Context(), redisURL)
	must(t, err)
	w.patience = 20 * time.Second
	return w
}

// Each check holds however slow the machine is. A plain stampede's size, or a peak, would not.
var morals = map[string]func(c contender, r result) bool{
	"Stampede": func(c contender, r result) bool {
		return r.requests == crowd && (c.isPlain() && r.queries >= 1 || r.queries == 1) && r.stale+r.writeErrors == 0
	},
	"Absent ids": func(c contender, r result) bool {
		return c.isPlain() && r.queries == absentIDs || !c.isPlain() && r.queries < absentIDs/20
	},
	"Slow read": func(c contender, r result) bool {
		return c.isPlain() && r.stale == races*instances || !c.isPlain() && r.stale == 0
	},
	"Redis goes away": func(c contender, r result) bool {
		return c.isPlain() && r.stale == instances*outageShops && r.queries >= crowd && r.writeErrors == 0 ||
			!c.isPlain() && r.stale == 0 && r.writeErrors == outageShops
	},
	"Mass expiry": func(_ contender, r result) bool { return r.queries >= massShops && r.peak > 0 },
	"Lists": func(c contender, r result) bool {
		switch {
		case !c.isPlain():
			return r.stale == 0 && r.queries == 1+listPages
		case c.sweeps:
			return r.stale == instances // the page that was loading
		}
		return r.stale == instances*listPages
	},
}

func TestStories(t *testing.T) {
	t.Parallel()
	w := open(t, "")
	t.Cleanup(func() { must(t, w.Close()) })
	for _, story := range stories {
		for _, c := range story.contenders {
			t.Run(story.title+"/"+c.name, func(t *testing.T) {
				t.Parallel()
				r, err := w.play(t.Context(), story, c)
				if must(t, err); r.readErrors > 0 || !morals[story.title](c, r) {
					t.Errorf("got %+v", r)
				}
			})
		}
	}
}

func TestSomeoneElsesRedisIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	for name, launcher := range map[string]server.Launcher{"miniredis": server.Miniredis{}, "redis": nil} {
		t.Run(name, func(t *testing.T) {
			ctx, d := t.Context(), server.ForTest(t, server.Options{Launcher: launcher})
			theirs, rdb := []string{"rc:shop:1", "shop-demo-other.a:shop:1"}, d.TestClient(t)
			connection := d.TestClient(t).Subscribe(ctx, "theirs")
			defer connection.Close()
			_, err := connection.Receive(ctx)
			must(t, err)
			for _, key := range theirs {
				must(t, rdb.Set(ctx, key, "theirs", 0).Err())
			}

			w := open(t, "redis://"+d.Addr())
			_, err = w.play(ctx, stories[3], mutex)
			must(t, err)
			during := len(rdb.Keys(ctx, "*").Val())
			must(t, w.Close())

			if after := slices.Sorted(slices.Values(rdb.Keys(ctx, "*").Val())); during <= len(theirs) || !slices.Equal(after, theirs) {
				t.Errorf("%d keys during the run, and after it %q", during, after)
			}
			if listeners := rdb.Publish(ctx, "theirs", "still there").Val(); listeners != 1 {
				t.Error("the outage cut someone else's connection")
			}
			if _, err := os.Stat(w.dir); !os.IsNotExist(err) {
				t.Errorf("the databases are left: %v", err)
			}
		})
	}
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	locked := miniredis.RunT(t)
	locked.RequireAuth("other")
	for _, url := range []string{"redis://:hunter2@127.0.0.1:port", "http://:hunter2@" + locked.Addr(), "redis://:hunter2@" + locked.Addr()} {
		if _, err := Open(t.Context(), url); err == nil || !strings.HasPrefix(err.Error(), "REDIS_URL: ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestPlayStopsWhenInterrupted(t *testing.T) {
	w := open(t, "")
	defer func() { must(t, w.Close()) }()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	printed, out := io.Pipe()
	done := make(chan error, 1)
	go func() { done <- w.Play(ctx, out); out.Close() }()
	rows := 0
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		if regexp.MustCompile(`^  (plain|ResiCache).* 256 +\d+ +\d+ +0 +0 +0 +\S+s$`).Match(lines.Bytes()) {
			rows++
			cancel()
		}
	}
	if err := <-done; err == nil || rows == 0 {
		t.Errorf("got %d rows and %v", rows, err)
	}
}

// serve returns the addresses that Serve suggests.
func serve(t *testing.T, options ServeOptions) []string {
	w := open(t, "")
	t.Cleanup(func() { must(t, w.Close()) })
	printed, out := io.Pipe()
	done := make(chan error, 1)
	go func() {
		done <- w.Serve(t.Context(), out, options)
		out.Close()
	}()
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		_, _ = io.Copy(io.Discard, printed)
		must(t, <-done)
	})
	text := make([]byte, 4096)
	n, err := printed.Read(text)
	must(t, err)
	urls := regexp.MustCompile(`http://127\.0\.0\.1:\S+`).FindAllString(string(text[:n]), -1)
	if len(urls) == 0 {
		t.Fatalf("no address in %s", text[:n])
	}
	return urls
}

func get(t *testing.T, url string) string {
	response, err := http.Get(url)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if must(t, err); response.StatusCode != http.StatusOK {
		t.Errorf("%s: %s", url, response.Status)
	}
	return string(body)
}

func TestServe(t *testing.T) {
	for _, url := range serve(t, ServeOptions{Strategy: shop.Logical}) {
		get(t, url)
	}
}

func TestServeOnPostgresFollowsPsql(t *testing.T) {
	t.Parallel()
	primary := pgtest.Start(t)
	urls := serve(t, ServeOptions{DatabaseURL: primary.URL("postgres")})
	for _, url := range urls {
		get(t, url)
	}
	_, err := primary.Psql(t.Context(), "postgres", `UPDATE resicache_shop.shops SET name = 'Sold' WHERE id = 1`)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, await(ctx, "psql's write to show", func() bool { return strings.Contains(get(t, urls[0]), "Sold") }))
}

func TestPeak(t *testing.T) {
	var queries []query
	for _, at := range []time.Duration{0, 90, 100, 150, 189, 400} {
		queries = append(queries, query{at: time.Time{}.Add(at)})
	}
	if got := peak(queries, 100); got != 4 {
		t.Errorf("got %d, want the 4 from 90 to 189", got)
	}
}

package blackbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/server"
)

// appVariable makes the test binary serve, and is its path.
const appVariable = "BLACKBOX_TEST_APP"

func TestMain(m *testing.M) {
	if os.Getenv(appVariable) != "" {
		serveApp()
	}
	binary, err := os.Executable()
	if err = errors.Join(err, os.Setenv(appVariable, binary)); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// serveApp is cache-aside on files. A row's file gets a line with each write.
func serveApp() {
	rdb := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	var mu sync.Mutex
	lines := func(id string) []string {
		text, _ := os.ReadFile(filepath.Join(os.Getenv("CHAOS_DIR"), id)) // no file, no lines
		return strings.Fields(string(text))
	}
	http.HandleFunc("POST /rows", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"row": {"id": "id of %s"}}`, r.FormValue("key"))
	})
	http.HandleFunc("PUT /rows/{id}", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		id := r.PathValue("id")
		text := strings.Join(append(lines(id), r.FormValue("price")), "\n")
		if err := errors.Join(os.WriteFile(filepath.Join(os.Getenv("CHAOS_DIR"), id), []byte(text), 0o600), rdb.Del(r.Context(), id).Err()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	http.HandleFunc("GET /rows/{id}", func(w http.ResponseWriter, r *http.Request) {
		id := r.PathValue("id")
		price, err := rdb.Get(r.Context(), id).Result()
		if all := lines(id); err != nil {
			price = all[len(all)-1]
			rdb.Set(r.Context(), id, price, 0)
		}
		fmt.Fprintf(w, "<p>Row %s costs %s.00</p>", id, price)
	})
	http.HandleFunc("GET /rows/{id}/changes", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"total": %d}`, len(lines(r.PathValue("id"))))
	})
	http.HandleFunc("/moved", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, os.Getenv("MOVED_TO"), http.StatusFound)
	})
	http.HandleFunc("/later", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) })
	http.HandleFunc("/crash", func(http.ResponseWriter, *http.Request) {
		fmt.Fprintln(os.Stderr, "out of cheese")
		os.Exit(3)
	})
	panic(http.ListenAndServe(os.Getenv("HOST")+":"+os.Getenv("PORT"), nil))
}

const appFile = `start: '"$BLACKBOX_TEST_APP"'
create:
  request: POST /rows
  form: {key: $key}
  save: {id: row.id}
write:
  request: PUT /rows/$id
  form: {price: $value}
reads:
  page: GET /rows/$id
  changes: {request: GET /rows/$id/changes, count: total}
`

// load saves text in a directory whose name a shell would misread.
func load(t *testing.T, text string) (subject chaos.Subject, dir string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "it's $(here)")
	path := filepath.Join(dir, "chaos.yaml")
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	subject, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return subject, dir
}

func runSuite(ctx context.Context, subject chaos.Subject, scenario string) (chaos.Report, error) {
	return chaos.Run(ctx, []chaos.Subject{subject}, chaos.Options{Scenarios: []string{scenario}, Duration: 1, Launcher: server.Miniredis{}})
}

// start starts one instance, whose Redis is never used.
func start(t *testing.T, text string) (service chaos.Service, dir string) {
	t.Helper()
	subject, dir := load(t, text)
	service, err := subject.Start(t.Context(), chaos.Env{Options: &redis.UniversalOptions{}, Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	service.Close = sync.OnceValue(service.Close)
	t.Cleanup(func() { _ = service.Close() })
	return service, dir
}

func TestStaleFillIsFoundThroughHTTP(t *testing.T) {
	t.Parallel()
	subject, _ := load(t, appFile)
	report, err := runSuite(t.Context(), subject, "racing-fill")
	if err != nil {
		t.Fatal(err)
	}
	details := report.Results[0].Details()
	if report.Count(chaos.Violated) != 1 || !strings.Contains(details, `a fill of "page"`) || !strings.Contains(details, "say so in `waives`") {
		t.Errorf("%s:\n%s", report.Results[0].Status, details)
	}
}

func TestFailureToStartShowsTheOutput(t *testing.T) {
	t.Parallel()
	const start = `start: '"$BLACKBOX_TEST_APP"'`
	for _, c := range []struct{ old, new, want string }{
		{start, "start: echo no module named flask >&2; exit 4", "exit status 4, but must keep serving on $PORT; its output ends with:\n  | no module named flask"},
		{start, "start: sleep 60\nstart_timeout: 50ms", "not ready on $PORT within `start_timeout`, 50ms"},
		{start, start + "\nsetup: echo no database; false", "`setup` failed with exit status 1; its output ends with:\n  | no database"},
		{"page: GET /rows", "page: GET /row", `(line 10) got 404 "404 page not found"`},
		{"count: total", "count: sum", `no field "sum"`},
		{"page: GET /rows/$id", "page: GET /crash", "ended with exit status 3; its output ends with:\n  | out of cheese"},
	} {
		subject, _ := load(t, strings.Replace(appFile, c.old, c.new, 1))
		if _, err := runSuite(t.Context(), subject, "racing-fill"); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("error %v\nwant one with %s", err, c.want)
		}
	}
}

func TestOnlyASuccessAcknowledgesAWrite(t *testing.T) {
	var followed atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { followed.Store(true) }))
	defer elsewhere.Close()
	t.Setenv("MOVED_TO", elsewhere.URL)
	for request, acknowledges := range map[string]bool{"PUT /moved": false, "PUT /later": false, "PUT /moved\n  status: 302": true} {
		service, _ := start(t, strings.Replace(appFile, "PUT /rows/$id", request, 1))
		if err := service.Write(t.Context(), chaos.Row{}, 1); (err == nil) != acknowledges {
			t.Errorf("%s: %v", request, err)
		}
	}
	if followed.Load() {
		t.Error("a redirect was followed")
	}
}

func TestNoProcessIsLeft(t *testing.T) {
	t.Parallel()
	// The helper ignores SIGTERM. Reading the pipe that it holds ends only when it does.
	const command = `start: mkfifo alive; (trap '' TERM; exec sleep 60 >alive 2>&1) & "$BLACKBOX_TEST_APP"`
	for _, sig := range []syscall.Signal{syscall.SIGCONT, syscall.SIGSTOP, syscall.SIGKILL} {
		service, dir := start(t, command+appFile[strings.Index(appFile, "\n"):])
		alive, err := os.Open(filepath.Join(dir, "alive"))
		if err != nil {
			t.Fatal(err)
		}
		defer alive.Close()
		if err := errors.Join(service.Signal(sig), service.Close(), alive.SetReadDeadline(time.Now().Add(30*time.Second))); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadAll(alive); err != nil {
			t.Errorf("after %v and Close, the helper still ran: %v", sig, err)
		}
	}
}

func TestLoadNamesTheFileAndLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chaos.yaml")
	for text, want := range map[string]string{small + "oops: 1": path + ":7: ", strings.Repeat("#", maxFileBytes+1): "too large"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want one with %q", err, want)
		}
	}
}

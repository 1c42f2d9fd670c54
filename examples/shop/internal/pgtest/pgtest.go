// Package pgtest starts PostgreSQL servers for a test: on loopback, in a
// temporary directory, from the binaries of Debian's or Ubuntu's postgresql
// package. It never touches a server that it did not start. It needs a Unix system.
package pgtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const startLimit = time.Minute

// supervisor runs a server until its own input ends, as it does however the test's process dies.
const supervisor = `exec 3<&0; "$@" & server=$!; (read -r _ <&3; kill -QUIT $server) & wait $server`

// Server is a primary or a replica. It ends with the test that started it.
type Server struct {
	// Stop ends the server sooner.
	Stop func()

	host
	port string
}

// host is what a primary and its replicas share.
type host struct {
	bin, dir, password string
	owner              *syscall.Credential // or nil for this process's user
}

// Start starts a primary. Without PostgreSQL it skips the test, or fails it if RESICACHE_REQUIRE_POSTGRES=1.
func Start(tb testing.TB) *Server {
	tb.Helper()
	h := newHost(tb)
	passwordFile := filepath.Join(h.dir, "password")
	must(tb, os.WriteFile(passwordFile, []byte(h.password), 0o644)) // only the directory's owner can reach it
	h.run(tb, "initdb", "--pgdata=primary", "--username=postgres", "--pwfile="+passwordFile, "--auth=scram-sha-256",
		"--encoding=UTF8", "--no-locale", "--no-sync")
	return h.serve(tb, "primary")
}

// StartReplica starts a streaming replica of s, which applies each commit no sooner than delay after it.
func (s *Server) StartReplica(tb testing.TB, delay time.Duration) *Server {
	tb.Helper()
	name := "replica-" + rand.Text()
	s.run(tb, "pg_basebackup", "--pgdata="+name, "--dbname="+s.URL("postgres"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	return s.serve(tb, name, fmt.Sprintf("--recovery_min_apply_delay=%dms", delay.Milliseconds()))
}

// URL is the superuser's address of a database.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%s/%s?sslmode=disable", s.password, s.port, database)
}

// SetEnv leads the programs that the test starts to this server and no other, and puts its own programs on the PATH.
func (s *Server) SetEnv(tb testing.TB) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			tb.Setenv(name, "") // so that it is put back
			must(tb, os.Unsetenv(name))
		}
	}
	tb.Setenv("PGHOST", "127.0.0.1")
	tb.Setenv("PGPORT", s.port)
	tb.Setenv("PGUSER", "postgres")
	tb.Setenv("PGPASSWORD", s.password)
	tb.Setenv("PGSSLMODE", "disable")
	tb.Setenv("PATH", s.bin+":"+os.Getenv("PATH"))
}

// Psql runs statements in one psql process, and returns the rows that they print.
func (s *Server) Psql(ctx context.Context, database, statements string) (string, error) {
	cmd := s.command(ctx, filepath.Join(s.bin, "psql"), "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1", s.URL(database))
	cmd.Stdin = strings.NewReader(statements)
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("psql: %w: %s", err, &complaints)
	}
	return strings.TrimSpace(string(out)), nil
}

func newHost(tb testing.TB) host {
	tb.Helper()
	h := host{bin: findBinaries(tb), password: rand.Text()}
	var err error
	h.dir, err = os.MkdirTemp("", "shop-postgres-") // another user could not enter the parent of tb.TempDir
	must(tb, err)
	tb.Cleanup(func() { must(tb, os.RemoveAll(h.dir)) })
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		h.owner = packageUser(tb)
		must(tb, os.Chown(h.dir, int(h.owner.Uid), int(h.owner.Gid)))
	}
	return h
}

func findBinaries(tb testing.TB) (dir string) {
	tb.Helper()
	const pattern = "/usr/lib/postgresql/*/bin/initdb"
	if found, _ := filepath.Glob(pattern); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	if os.Getenv("RESICACHE_REQUIRE_POSTGRES") == "1" {
		tb.Fatalf("RESICACHE_REQUIRE_POSTGRES=1, and there is no %s", pattern)
	}
	tb.Skipf("SKIPPED, NOT CHECKED: this test needs the postgresql package, and there is no %s", pattern)
	return ""
}

// packageUser is the user that the postgresql package made.
func packageUser(tb testing.TB) *syscall.Credential {
	account, err := user.Lookup("postgres")
	must(tb, err)
	uid, err := strconv.ParseUint(account.Uid, 10, 32)
	must(tb, err)
	gid, err := strconv.ParseUint(account.Gid, 10, 32)
	must(tb, err)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func (h host) command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = h.dir
	cmd.Env = []string{"LC_ALL=C"} // PGHOSTADDR and its like could lead to another server
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: h.owner}
	return cmd
}

func (h host) run(tb testing.TB, program string, args ...string) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), startLimit)
	defer cancel()
	if out, err := h.command(ctx, filepath.Join(h.bin, program), args...).CombinedOutput(); err != nil {
		tb.Fatalf("%s: %v\n%s", program, err, out)
	}
}

// serve starts a server on a data directory, and waits until it takes queries.
func (h host) serve(tb testing.TB, data string, settings ...string) *Server {
	tb.Helper()
	s := &Server{host: h, port: freePort(tb)}
	log, err := os.Create(filepath.Join(h.dir, data+".log"))
	must(tb, err)
	defer log.Close()
	cmd := h.command(context.Background(), "/bin/sh", "-c", supervisor, "sh", filepath.Join(h.bin, "postgres"), "-D", data,
		"--listen_addresses=127.0.0.1", "--port="+s.port, "--unix_socket_directories=", "--max_connections=200",
		"--fsync=off", "--shared_buffers=32MB", "--shared_preload_libraries=pg_stat_statements")
	cmd.Args = append(cmd.Args, settings...)
	cmd.Stderr = log
	input, err := cmd.StdinPipe()
	must(tb, err)
	must(tb, cmd.Start())
	s.Stop = sync.OnceFunc(func() {
		_ = input.Close()
		_ = cmd.Wait() // a server that failed has failed the test already
	})
	tb.Cleanup(s.Stop)

	ctx, cancel := context.WithTimeout(tb.Context(), startLimit)
	defer cancel()
	for {
		_, err := s.Psql(ctx, "postgres", "SELECT 1")
		if err == nil {
			return s
		}
		if ctx.Err() != nil {
			said, _ := os.ReadFile(log.Name())
			tb.Fatalf("PostgreSQL did not start: %v\n%s", err, said)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func freePort(tb testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func must(tb testing.TB, err error) {
	if tb.Helper(); err != nil {
		tb.Fatal(err)
	}
}

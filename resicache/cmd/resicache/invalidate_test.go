package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/resicachetest"
)

// In a bubble, because on a slow machine the copy could lose its lease.
func TestAPlainDELLeavesALocalTierServingTheOldValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := resicachetest.NewServer(t)
		cache, err := resicache.New(fake.NewStore(t, resicache.StoreOptions{}), resicache.Options[int, string]{Name: "shop", LocalEntries: 10})
		must(t, err)
		shops := &service[int]{T: t, Cache: cache, value: "old"}
		synctest.Sleep(2 * time.Second)
		shops.reads(1, "old")
		shops.reads(1, "old")

		shops.value = "new"
		if deleted := fake.Client().Del(t.Context(), "rc:shop:1").Val(); deleted != 1 {
			t.Fatalf("DEL removed %d keys", deleted)
		}
		synctest.Sleep(time.Minute)
		shops.reads(1, "old")
	})
}

func TestInvalidateReachesLocalTiers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name         string
		topology     server.Topology
		rules, flags string
	}{
		{"standalone", server.Standalone, documentedRules(t), ""},
		{"cluster", server.Cluster, documentedRules(t), "-cluster"},
		{"no channels or INFO", server.Standalone, "~* resetchannels +@all -@dangerous", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			servers := withUser(t, c.topology, c.rules)
			shops := newService(t, servers, resicache.StoreOptions{}, resicache.Options[int, string]{
				LocalEntries: 10,
				Tags:         func(id int) []string { return []string{fmt.Sprint("owner:", id)} },
			})
			for id := range 3 {
				eventually(t, "there is a local copy", func() bool { return shops.reads(id, "old").Local })
			}
			shops.value = "new"
			sh := asUser(t, servers)
			sh.want(exitOK, words("invalidate "+c.flags+" -cache shop 0 99"), "Invalidated 2 keys; Redis had 1.")
			shops.reads(0, "new")
			sh.want(exitOK, words("invalidate "+c.flags+" -tags owner:1"), "Invalidated 1 tag; Redis had 1.")
			shops.reads(1, "new")
			shops.reads(2, "old")
		})
	}
}

func TestInvalidateSendsTheNextLoadToTheDatabasesPrimary(t *testing.T) {
	t.Parallel()
	servers := withUser(t, server.Standalone, documentedRules(t))
	shops := newService(t, servers, resicache.StoreOptions{ReplicaLag: time.Hour / 4}, resicache.Options[string, string]{})
	mustReadPrimary := func(key string) (primary bool) {
		_, err := shops.Get(t.Context(), key, func(ctx context.Context, _ string) (string, error) {
			primary = resicache.MustReadPrimary(ctx)
			return "", nil
		})
		must(t, err)
		return primary
	}
	mustReadPrimary("{slot}1")

	// The stamp that ends the tag of the key's slot is set back, as if nothing had been written for an hour.
	admin := servers.Nodes()[0].Admin()
	slot := admin.Keys(t.Context(), "rc:#slot:*").Val()[0]
	stamp := fmt.Sprint(time.Now().Add(-time.Hour).UnixMicro())
	must(t, admin.SetRange(t.Context(), slot, admin.StrLen(t.Context(), slot).Val()-int64(len(stamp)), stamp).Err())
	if mustReadPrimary("{slot}2") {
		t.Fatal("an hour after any write, a replica will not do")
	}
	asUser(t, servers).want(exitOK, words("invalidate -cache shop {slot}2"))
	if !mustReadPrimary("{slot}2") {
		t.Error("after the invalidation, a replica will do")
	}
}

func TestInvalidateTakesMoreKeysThanOneChanges(t *testing.T) {
	t.Parallel()
	servers := withUser(t, server.Standalone, documentedRules(t))
	type page struct {
		Tenant string
		Number int
	}
	pages := newService(t, servers, resicache.StoreOptions{}, resicache.Options[page, string]{})
	last, long := page{"acme", resicache.MaxUpdateKeys}, page{strings.Repeat("long", 300), 0}
	pages.reads(last, "old")
	pages.reads(long, "old")
	pages.value = "new"

	var lines strings.Builder
	fmt.Fprintf(&lines, "\uFEFFNumber=0,Tenant=%q\r\n\r\n", long.Tenant)
	for number := range last.Number + 1 {
		fmt.Fprintf(&lines, "Number=%d,Tenant=\"acme\"\r\n", number)
	}
	sh := asUser(t, servers)
	sh.stdin = lines.String()
	sh.want(exitOK, words("invalidate -timeout 30s -cache shop"), "Invalidated 10002 keys; Redis had 2.")
	pages.reads(last, "new")
	pages.reads(long, "new")
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	for name, c := range map[string]struct {
		file string
		want []string
	}{
		"plain":        {"a\né b\n", []string{"a", "é b"}},
		"no last end":  {"a\nb", []string{"a", "b"}},
		"Notepad":      {"\uFEFFa\r\nb\r\n", []string{"a", "b"}},
		"old Mac":      {"a\rb\r", []string{"a", "b"}},
		"blank lines":  {"\n\na\n \t\r\n\nb\n\n", []string{"a", "b"}},
		"PowerShell":   {"\xff\xfea\x00\r\x00\n\x00\xe9\x00", []string{"a", "é"}},
		"joined files": {"a\n\uFEFFb\n", []string{"a", "\uFEFFb", "b"}},
		"psql":         {" a\n", []string{" a", "a"}},
		"spreadsheet":  {`"T=""a"",U=1"`, []string{`"T=""a"",U=1"`, `T="a",U=1`}},
	} {
		got, err := readLines(strings.NewReader(c.file))
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}

func TestABadTargetChangesNothing(t *testing.T) {
	mini := miniredis.RunT(t)
	for _, c := range []struct{ line, stdin, want string }{
		{"invalidate shop 1", "", "either -cache NAME"},
		{"invalidate -tags -cache shop 1", "", "either -cache NAME"},
		{"invalidate -cache shop", "\r\n", "no key"},
		{"invalidate -cache shop 1 -namespace other", "", "-namespace must come before"},
		{"invalidate -cache shop -1", "", "-- ends them"},
		{"invalidate -cache shop", "a\ncaf\xe9\n", "line 2 of standard input is not UTF-8"},
		{"invalidate -cache shop", "a\x00b\x00", "line 1 of standard input is not UTF-8"},
		{"invalidate -cache shop", strings.Repeat("\n", maxInputBytes+1), "over 64 MiB"},
		{"invalidate -cache shop", strings.Repeat("k", resicache.MaxKeyBytes+1), "key 1 of 1"},
		{"invalidate -tags a " + strings.Repeat("t", resicache.MaxTagBytes+1), "", "tag 2 of 2"},
		{"inspect -tags", "", "no tag"},
	} {
		shell{T: t, stdin: c.stdin, env: map[string]string{urlVariable: "redis://" + mini.Addr()}}.want(exitMistake, words(c.line), c.want)
	}
	if n := mini.TotalConnectionCount(); n > 0 {
		t.Errorf("%d connections were made", n)
	}
}

func TestInvalidateSaysWhenItMayHaveMissed(t *testing.T) {
	t.Parallel()
	servers := withUser(t, server.Standalone, documentedRules(t))
	shops := newService(t, servers, resicache.StoreOptions{}, resicache.Options[int, string]{})
	shops.reads(-1, "old")
	sh := asUser(t, servers)
	sh.want(exitMistake, words("invalidate -cache rc:shop 1"), "-cache:", "letters")
	sh.want(exitOK, words("invalidate -cache shop rc:shop:-1"), "without that prefix", "Redis had 0")
	sh.want(exitOK, words("invalidate -url redis://app@"+servers.Addr()+"/1 -cache shop -- -1"), "no service has used", "Redis had 0")
	if out := sh.want(exitOK, words("invalidate -cache shop -- -1")); out != "Invalidated 1 key; Redis had 1.\n" {
		t.Error("a right call got more than its result")
	}

	must(t, servers.Nodes()[0].Admin().Do(t.Context(), "acl", "setuser", "app", "-eval", "-evalsha").Err())
	sh.want(exitFailed, words("invalidate -cache shop 1"), "stopped after 0 of 1", "Allow +eval +evalsha,")
}

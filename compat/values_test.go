package compat

import (
	"strings"
	"testing"

	"github.com/resicache/resicache-go/compat/internal/instance"
	"github.com/resicache/resicache-go/resicache"
)

// samples returns loads of every kind of value and key, each of an entry of its own.
func samples() (loads []instance.Call) {
	rows := map[string][]string{
		instance.CBOR:   {"full", instance.Zero, instance.Empty, instance.Absent},
		instance.JSON:   {"full", instance.Zero, instance.Empty, instance.Absent},
		instance.OneOf:  {"full", instance.Zero, instance.Empty, instance.Absent, instance.Pointer, instance.Text},
		instance.Custom: {"full", instance.Absent},
		instance.Bytes:  {"full", instance.Zero, instance.Empty},
		instance.Plain:  {"full", "not UTF-8 \xff"},
	}
	for cache, rows := range rows {
		for _, row := range rows {
			loads = append(loads, instance.Call{Op: resicache.OpGet, Cache: cache, Key: row, Row: row})
		}
	}
	keys := map[string][]string{
		instance.Plain:    {"", "a:b {tag} *\x00\n茶", strings.Repeat("k", 1024)},
		instance.IntKeys:  {"0", "42", "-9223372036854775808"},
		instance.UintKeys: {"18446744073709551615"},
		instance.TextKeys: {"192.0.2.1", "2001:db8::1"},
	}
	for cache, keys := range keys {
		for _, key := range keys {
			loads = append(loads, instance.Call{Op: resicache.OpGet, Cache: cache, Key: key, Row: "row of " + key})
		}
	}
	return loads
}

// storeSamples returns, for each load, what its loader gave.
func storeSamples(t *testing.T, writer *app) map[instance.Call]string {
	stored := map[instance.Call]string{}
	for _, load := range samples() {
		reply := writer.do(t, load)
		expect(t, "a load that is stored in the cache "+load.Cache, reply, reply.Stored)
		stored[load] = reply.Origin
	}
	return stored
}

func expectHits(t *testing.T, reader *app, stored map[instance.Call]string) {
	for load, want := range stored {
		got := reader.do(t, load)
		if got.Status != "hit" {
			t.Errorf("cache %s, key %.40q: %s after the miss %q, want a hit", load.Cache, load.Key, got.Status, got.Miss)
		} else if got.Value != want {
			t.Errorf("cache %s, key %.40q:\n got %s\nwant %s", load.Cache, load.Key, got.Value, want)
		}
	}
}

func valuesAndKeysOpen(t *testing.T, s stage) {
	writer, reader := s.startBoth(t)
	expectHits(t, reader, storeSamples(t, writer))
}

// An upgrade, or a rollback: the reader's version has never touched the server when the entries are stored.
func entriesOutliveTheirWriter(t *testing.T, s stage) {
	writer := s.startFirst(t, instance.Config{})
	stored := storeSamples(t, writer)
	ok(t, writer.close())
	expectHits(t, s.startSecond(t, instance.Config{}), stored)
}

package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	miniserver "github.com/alicebob/miniredis/v2/server"

	"github.com/resicache/resicache-go/chaos/router"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// withUser starts servers that have the user app, with these rules.
func withUser(t *testing.T, topology server.Topology, rules string, config ...string) *server.Deployment {
	return server.ForTest(t, server.Options{Topology: topology, Config: append(config, "user app on >"+secret+" "+rules)})
}

// asUser has the address and the password in its environment.
func asUser(t *testing.T, servers *server.Deployment) shell {
	return shell{T: t, env: map[string]string{urlVariable: "redis://app@" + servers.Addr(), passwordVariable: secret}}
}

func documentedRules(t *testing.T) string {
	page, err := os.ReadFile("../../../docs/operations.md")
	must(t, err)
	return string(regexp.MustCompile(`(?m)^ACL SETUSER app on >secret (.*)$`).FindSubmatch(page)[1])
}

func wantOnlyShortLivedKeys(t *testing.T, servers *server.Deployment) {
	t.Helper()
	for _, node := range servers.Primaries() {
		keys, err := node.Admin().Keys(t.Context(), "*").Result()
		must(t, err)
		for _, key := range keys {
			if ttl := node.Admin().PTTL(t.Context(), key).Val(); ttl == -1 || ttl > 2*scratchTTL {
				t.Errorf("%s is left for %v", key, ttl)
			}
		}
	}
}

func TestDoctorOnRestrictedUsersAndServers(t *testing.T) {
	t.Parallel()
	const all = "~* &* +@all "
	for name, c := range map[string]struct {
		rules, config, flags string
		status               int
		want                 []string
	}{
		"documented":      {rules: documentedRules(t), want: []string{"a primary", "0 warnings"}},
		"other namespace": {rules: documentedRules(t), flags: "-namespace shop", status: exitFailed, want: []string{"FAIL keys", "~shop:*"}},
		"some keys":       {rules: "~rc:shop:* ~rc:{* &* +@all", status: exitFailed, want: []string{"FAIL keys", "~rc:*"}},
		"read only":       {rules: "%R~* &* +@all", status: exitFailed, want: []string{"FAIL caching", "+set ", "+del "}},
		"no scripts":      {rules: all + "-@scripting", status: exitFailed, want: []string{"FAIL caching", "Allow +eval +evalsha,"}},
		"no MGET":         {rules: all + "-mget", status: exitFailed, want: []string{"FAIL caching", "Allow +mget,"}},
		"no DEL":          {rules: all + "-del", status: exitFailed, want: []string{"FAIL", "Allow +del,"}},
		"no hashes":       {rules: all + "-@hash", status: exitFailed, want: []string{"FAIL", "+hgetall"}},
		"no channels":     {rules: "~* resetchannels +@all", want: []string{"warn channels", "&rc:*", "1 warning"}},
		"no PUBLISH":      {rules: all + "-publish", want: []string{"warn channels", "+publish"}},
		"no INFO":         {rules: all + "-@dangerous", want: []string{"warn memory", "warn failover", "+info", "2 warnings"}},
		"no SCAN":         {rules: all + "-scan", want: []string{"warn clear", "+scan", "1 warning"}},
		"no SETBIT":       {rules: all + "-setbit", want: []string{"warn bloom", "Allow +setbit,", "1 warning"}},
		"volatile-ttl":    {rules: all, config: "maxmemory 1gb\nmaxmemory-policy volatile-ttl", want: []string{"warn memory", "allkeys-lru"}},
		"headroom":        {rules: all, config: "maxmemory 1gb\nmaxmemory-policy allkeys-lru", want: []string{"ok memory allkeys-lru"}},
		"full":            {rules: all, config: "maxmemory 1", status: exitFailed, want: []string{"Raise maxmemory", "FAIL caching"}},
		"lacks replicas":  {rules: all, config: "min-replicas-to-write 1", status: exitFailed, want: []string{"FAIL caching", "NOREPLICAS"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := withUser(t, server.Standalone, c.rules, c.config)
			asUser(t, servers).want(c.status, words("doctor "+c.flags), c.want...)
			wantOnlyShortLivedKeys(t, servers)
		})
	}
}

func TestEveryDocumentedCommandIsTried(t *testing.T) {
	triedByChecks := words("+@connection +scan +info +publish +subscribe +cluster|slots +cluster|shards +cluster|nodes")
	for _, rule := range words(documentedRules(t)) {
		tried := slices.ContainsFunc(trials, func(trial string) bool { return "+"+words(trial)[0] == rule })
		if strings.HasPrefix(rule, "+") && !tried && !slices.Contains(triedByChecks, rule) {
			t.Errorf("nothing tries %s", rule)
		}
	}
}

func TestDoctorOnACluster(t *testing.T) {
	t.Parallel()
	servers := withUser(t, server.Cluster, documentedRules(t))
	sh := asUser(t, servers)
	sh.want(exitOK, words("doctor -cluster"), "a Cluster of 3 shards", "0 warnings")
	sh.want(exitFailed, words("doctor"), "FAIL caching", "-cluster")

	for _, node := range servers.Primaries() {
		must(t, node.Admin().Do(t.Context(), "acl", "setuser", "app", "-@scripting").Err())
		sh.want(exitFailed, words("doctor -cluster"), "FAIL caching", "+eval")
		must(t, node.Admin().Do(t.Context(), "acl", "setuser", "app", "+@scripting").Err())
	}
	wantOnlyShortLivedKeys(t, servers)
}

func TestDoctorUnderSentinel(t *testing.T) {
	t.Parallel()
	servers := withUser(t, server.Sentinel, documentedRules(t))
	sh := shell{T: t, env: map[string]string{passwordVariable: secret}}
	sentinel := "redis://" + servers.Sentinels()[0].Addr()
	sh.want(exitOK, words("doctor -url "+sentinel+"?username=app&master_name="+server.MasterName), "min-replicas-to-write", "1 warning")
	must(t, servers.Sync(t.Context(), servers.Primaries()[0]))
	must(t, servers.Primaries()[0].Admin().ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
	sh.want(exitOK, words("doctor -url "+sentinel+"?username=app&master_name="+server.MasterName), "0 warnings")
	sh.want(exitFailed, words("doctor -url redis://app@"+servers.Replicas(servers.Primaries()[0])[0].Addr()), "is a replica")
	shell{T: t}.want(exitFailed, words("doctor -url "+sentinel), "is a Sentinel", "master_name")
	wantOnlyShortLivedKeys(t, servers)
}

func TestDoctorBehindARoutingProxy(t *testing.T) {
	t.Parallel()
	servers := server.ForTest(t, server.Options{Shards: 2})
	proxy, err := router.Start(router.Options{Servers: []string{servers.Nodes()[0].Addr(), servers.Nodes()[1].Addr()}, HashTags: true})
	must(t, err)
	defer proxy.Close()
	sh := shell{T: t, env: map[string]string{urlVariable: "redis://" + proxy.Addr()}}
	sh.want(exitFailed, words("doctor"), "FAIL caching", "a proxy for several servers")
	sh.want(exitOK, words("doctor -no-failover-fence -timeout 2s"), "warn failover", "warn channels", "warn clear", "except after a failover")
	wantOnlyShortLivedKeys(t, servers)
}

func TestDoctorRefusesAnOldServer(t *testing.T) {
	mini := miniredis.RunT(t)
	mini.Server().SetPreHook(func(peer *miniserver.Peer, command string, args ...string) bool {
		if !strings.EqualFold(command, "hello") || len(args) > 0 {
			return false
		}
		peer.WriteStrings([]string{"server", "redis", "version", "6.2.14"})
		return true
	})
	shell{T: t}.want(exitFailed, words("doctor -url redis://"+mini.Addr()+"?protocol=2"), "redis 6.2.14 is too old")
}

func TestDoctorLeavesAServicesRecordAlone(t *testing.T) {
	t.Parallel()
	servers := withUser(t, server.Standalone, documentedRules(t))
	admin, record := servers.Nodes()[0].Admin(), wire.RecordKey("rc", 0)
	store, err := resicache.NewStore(admin, resicache.StoreOptions{Timeout: time.Minute})
	must(t, err)
	cache, err := resicache.New(store, resicache.Options[int, int]{Name: "service"})
	must(t, err)
	must(t, cache.Set(t.Context(), 1, 1))
	must(t, store.Close())
	before := admin.Get(t.Context(), record).Val()

	asUser(t, servers).want(exitOK, words("doctor"))
	after, ttl := admin.Get(t.Context(), record).Val(), admin.PTTL(t.Context(), record).Val()
	if after != before || ttl < 24*time.Hour {
		t.Errorf("the record %q is now %q, for %v", before, after, ttl)
	}
}

package main

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	miniserver "github.com/alicebob/miniredis/v2/server"

	"github.com/resicache/resicache-go/chaos/server"
)

func TestAMistakeIsNamedBeforeAnythingIsSent(t *testing.T) {
	mini := miniredis.RunT(t)
	for _, c := range []struct{ line, want string }{
		{"", "no command"},
		{"redis://:hunter2@ADDR doctor", "must be a command"},
		{"doctor", "no address"},
		{"doctor redis://:hunter2@ADDR", "give the address with -url"},
		{"doctor -uri redis://:hunter2@ADDR", "not defined: -uri"},
		{"doctor -url ADDR", "must start with redis://"},
		{"doctor -url redis://app:hunter2/x@ADDR", "percent-encode"},
		{"doctor -url redis://ADDR/hunter2@ADDR", "percent-encode"},
		{"doctor -url redis://ADDR?hunter2@ADDR", "percent-encode"},
		{"doctor -url redis://ADDR#hunter2@ADDR", "percent-encode"},
		{"doctor -url redis://ADDR?master_name=m&password=a&hunter2", "move it to " + passwordVariable},
		{"doctor -url redis://:hunter2@ADDR/one", "invalid database number"},
		{"doctor -url redis://ADDR?master_name=m -cluster", "means Sentinel"},
		{"doctor -url redis://ADDR?master_name=m&route_randomly=true", "routes reads to replicas"},
		{"doctor -url redis://ADDR -timeout 0", "above zero"},
		{"doctor -url redis://ADDR -cacert ca.pem", "rediss://"},
		{"doctor -url rediss://ADDR -cacert missing.pem", "missing.pem"},
		{"doctor -url rediss://ADDR -cacert main.go", "no PEM certificate"},
		{"doctor -url rediss://ADDR -key main.go", "needs -cert"},
	} {
		shell{T: t}.want(exitMistake, words(strings.ReplaceAll(c.line, "ADDR", mini.Addr())), c.want)
	}
	if n := mini.TotalConnectionCount(); n > 0 {
		t.Errorf("%d connections were made", n)
	}
}

func TestAURLWithoutAHostDoesNotMeanLocalhost(t *testing.T) {
	for _, url := range []string{"redis://", "redis://:6379", "rediss://app:" + secret + "@/0"} {
		if _, err := parseURL(url); err == nil || !strings.Contains(err.Error(), "no host") {
			t.Errorf("%s gave %v", url, err)
		}
	}
}

func TestAServerThatRepeatsThePasswordIsNotQuoted(t *testing.T) {
	mini := miniredis.RunT(t)
	mini.Server().SetPreHook(func(peer *miniserver.Peer, command string, args ...string) bool {
		peer.WriteError("ERR unknown command " + command + ", with args beginning with: " + strings.Join(args, " "))
		return true
	})
	shell{T: t}.want(exitFailed, words("doctor -url redis://:"+secret+"@"+mini.Addr()), "cannot connect", "***")
}

func TestAFailedConnectionSaysWhatToCheck(t *testing.T) {
	t.Parallel()
	servers := withUser(t, server.Standalone, "~* &* +@all")
	sh := shell{T: t}
	sh.want(exitFailed, words("doctor -url redis://app:not"+secret+"@"+servers.Addr()), "WRONGPASS", passwordVariable)
	sh.want(exitFailed, words("doctor -cluster -url redis://"+servers.Addr()), "leave out -cluster")
	sh.want(exitMistake, words("doctor -namespace a:b -url redis://"+servers.Addr()), "Namespace")
	must(t, servers.Nodes()[0].Pause(t.Context()))
	sh.want(exitFailed, words("doctor -timeout 50ms -url redis://"+servers.Addr()), "cannot connect", "that the server runs")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	servers := server.ForTest(t, server.Options{TLS: true})
	pair := servers.TLSConfig().Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	must(t, err)
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), 0o600))
	must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))

	sh := shell{T: t}
	sh.want(exitFailed, words("doctor -url redis://"+servers.Addr()), "rediss://")
	sh.want(exitFailed, words("doctor -url rediss://"+servers.Addr()), "-cacert")
	sh.want(exitOK, []string{"doctor", "-url", "rediss://" + servers.Addr(), "-cacert", certFile, "-cert", certFile, "-key", keyFile}, "0 warnings")
}

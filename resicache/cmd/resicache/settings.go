package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

const (
	urlVariable              = "RESICACHE_URL"
	passwordVariable         = "RESICACHE_PASSWORD"
	sentinelPasswordVariable = "RESICACHE_SENTINEL_PASSWORD"
)

// settings say which deployment a command talks to.
type settings struct {
	url               string
	cluster           bool
	caCert, cert, key string
	store             resicache.StoreOptions

	getenv    func(string) string
	passwords []string // known once there is a client
}

// newFlags returns the flags that every command has, and where their values go.
func newFlags(p process, command string) (*flag.FlagSet, *settings) {
	s := &settings{getenv: p.getenv}
	flags := flag.NewFlagSet(command, flag.ContinueOnError)
	flags.StringVar(&s.url, "url", "", "the server, as redis://user@host:port/db, or rediss:// for TLS; for Sentinel, add ?master_name=NAME\n"+
		"(default $"+urlVariable+"; the password may be in $"+passwordVariable+")")
	flags.BoolVar(&s.cluster, "cluster", false, "the URL names a node of a Cluster")
	flags.StringVar(&s.caCert, "cacert", "", "a PEM `file` of the authorities to trust, in place of the system's")
	flags.StringVar(&s.cert, "cert", "", "a PEM `file` with a client certificate")
	flags.StringVar(&s.key, "key", "", "a PEM `file` with that certificate's key (default: the file of -cert)")
	flags.StringVar(&s.store.Namespace, "namespace", "rc", "the service's StoreOptions.Namespace")
	flags.BoolVar(&s.store.NoFailoverFence, "no-failover-fence", false, "the service sets StoreOptions.NoFailoverFence")
	flags.DurationVar(&s.store.SwitchTime, "switch-time", 0, "the service's StoreOptions.SwitchTime, if it sets one")
	flags.DurationVar(&s.store.Timeout, "timeout", 5*time.Second, "the longest wait for each call to Redis")
	return flags, s
}

// newClient sends nothing.
func (s *settings) newClient() (redis.UniversalClient, error) {
	s.url = cmp.Or(s.url, strings.TrimSpace(s.getenv(urlVariable)))
	parsed, err := parseURL(s.url)
	if err != nil {
		return nil, err
	}
	if s.store.Timeout <= 0 {
		return nil, mistakef("-timeout must be above zero")
	}
	sentinel := parsed.Query().Has("master_name")
	switch {
	case sentinel && s.cluster:
		return nil, mistakef("master_name in the URL means Sentinel, which -cluster rules out")
	case sentinel:
		return s.newSentinelClient()
	case s.cluster:
		return s.newClusterClient()
	}
	return s.newPlainClient()
}

// parseURL refuses a URL of which go-redis would take part of the password for something else, and quote it.
func parseURL(text string) (*url.URL, error) {
	if text == "" {
		return nil, mistakef("no address: give -url redis://host:port, or set %s", urlVariable)
	}
	scheme, _, _ := strings.Cut(text, "://")
	if scheme != "redis" && scheme != "rediss" && scheme != "unix" {
		return nil, mistakef("the URL must start with redis://, rediss:// or unix://")
	}
	parsed, err := url.Parse(text)
	if err != nil || strings.Contains(text, "#") || strings.Contains(parsed.RawQuery, "@") || scheme != "unix" && strings.Contains(parsed.Path, "@") {
		return nil, mistakef("the URL is malformed: check its host and port, and percent-encode its password or move that to %s", passwordVariable)
	}
	if scheme != "unix" && parsed.Hostname() == "" { // go-redis would take localhost
		return nil, mistakef("the URL has no host")
	}
	return parsed, nil
}

func (s *settings) newPlainClient() (redis.UniversalClient, error) {
	o, err := redis.ParseURL(s.url)
	if err != nil {
		return nil, s.badURL(err)
	}
	if err := s.addCertificates(o.TLSConfig); err != nil {
		return nil, err
	}
	o.Password = s.password(o.Password, passwordVariable)
	o.ReadTimeout = cmp.Or(o.ReadTimeout, s.store.Timeout)
	o.ContextTimeoutEnabled = true
	return redis.NewClient(o), nil
}

func (s *settings) newSentinelClient() (redis.UniversalClient, error) {
	o, err := redis.ParseFailoverURL(s.url)
	if err != nil {
		return nil, s.badURL(err)
	}
	if err := s.addCertificates(o.TLSConfig); err != nil {
		return nil, err
	}
	o.Password = s.password(o.Password, passwordVariable)
	o.SentinelPassword = s.password(o.SentinelPassword, sentinelPasswordVariable)
	o.ReadTimeout = cmp.Or(o.ReadTimeout, s.store.Timeout)
	o.ContextTimeoutEnabled = true
	if o.RouteByLatency || o.RouteRandomly { // NewFailoverClient would panic
		return nil, mistakef("the URL routes reads to replicas, which may be stale: remove route_by_latency and route_randomly")
	}
	return redis.NewFailoverClient(o), nil
}

func (s *settings) newClusterClient() (redis.UniversalClient, error) {
	o, err := redis.ParseClusterURL(s.url)
	if err != nil {
		return nil, s.badURL(err)
	}
	if err := s.addCertificates(o.TLSConfig); err != nil {
		return nil, err
	}
	o.Password = s.password(o.Password, passwordVariable)
	o.ReadTimeout = cmp.Or(o.ReadTimeout, s.store.Timeout)
	o.ContextTimeoutEnabled = true
	return redis.NewClusterClient(o), nil
}

// badURL keeps go-redis's message only if that cannot quote the rest of a password with a '&' in it.
func (s *settings) badURL(err error) error {
	if strings.Contains(s.url, "password=") {
		return mistakef("the URL has a bad database or option; if that is password=, move it to %s", passwordVariable)
	}
	return mistakef("the URL is wrong: %s", strings.TrimPrefix(err.Error(), "redis: "))
}

// password prefers the URL's to the environment's, and notes it for hidePasswords.
func (s *settings) password(fromURL, variable string) string {
	password := cmp.Or(fromURL, s.getenv(variable))
	if password != "" {
		s.passwords = append(s.passwords, password)
	}
	return password
}

// hidePasswords is for the error of a login: a server that lacks a command repeats its arguments.
func (s *settings) hidePasswords(err error) error {
	text := err.Error()
	for _, password := range s.passwords {
		text = strings.ReplaceAll(text, password, "***")
	}
	return errors.New(text)
}

// addCertificates takes the configuration that the URL gave, which is nil without TLS.
func (s *settings) addCertificates(config *tls.Config) error {
	if config == nil && s.caCert+s.cert+s.key != "" {
		return mistakef("-cacert, -cert and -key need a URL that starts with rediss://")
	}
	if s.caCert != "" {
		authorities, err := os.ReadFile(s.caCert)
		if err != nil {
			return mistakef("-cacert: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		found := config.RootCAs.AppendCertsFromPEM(authorities)
		if !found {
			return mistakef("-cacert: %s has no PEM certificate", s.caCert)
		}
	}
	if s.key != "" && s.cert == "" {
		return mistakef("-key is the key of a client certificate, and needs -cert")
	}
	if s.cert != "" {
		pair, err := tls.LoadX509KeyPair(s.cert, cmp.Or(s.key, s.cert))
		if err != nil {
			return mistakef("-cert and -key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}

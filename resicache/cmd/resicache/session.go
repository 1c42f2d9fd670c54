package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// scratchTTL is how long what a command leaves behind lives.
const scratchTTL = time.Minute

// session is a store on a deployment that answers.
type session struct {
	*settings
	client    redis.UniversalClient
	primaries []primary
	store     *resicache.Store
}

// primary is a server that should take writes.
type primary struct {
	*redis.Client
	hashTag   int  // the lowest number that leads to it
	hadRecord bool // a service had used it before this command
}

// connect runs use in a session, whose context ends at an interrupt.
func (s *settings) connect(ctx context.Context, use func(context.Context, *session) error) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	client, err := s.newClient()
	if err != nil {
		return err
	}
	defer client.Close()

	opened := &session{settings: s, client: client}
	if err := opened.findPrimaries(ctx); err != nil {
		return fmt.Errorf("cannot connect: %w\n%s", s.hidePasswords(err), connectionAdvice(err))
	}
	opened.store, err = resicache.NewStore(client, s.store)
	if err != nil {
		return mistake{err}
	}
	defer opened.close(context.WithoutCancel(ctx))
	return use(ctx, opened)
}

// close gives a short life to each record that this command made. A store that starts meanwhile extends it again.
func (s *session) close(ctx context.Context) {
	_ = s.store.Close() // it could only repeat the failure of a call
	for _, p := range s.primaries {
		if !p.hadRecord {
			p.PExpire(ctx, s.recordKey(p), scratchTTL)
		}
	}
}

func (s *session) namespace() string { return s.settings.store.Namespace }

func (s *session) recordKey(p primary) string { return wire.RecordKey(s.namespace(), p.hashTag) }

func (s *session) findPrimaries(ctx context.Context) (err error) {
	switch client := s.client.(type) {
	case *redis.Client:
		s.primaries = []primary{{Client: client}}
	case *redis.ClusterClient:
		s.primaries, err = primariesOf(ctx, client)
		if err != nil {
			return err
		}
	}
	for i, p := range s.primaries {
		err := p.Ping(ctx).Err()
		if err != nil && !redis.IsPermissionError(err) {
			return err
		}
		left, err := p.PTTL(ctx, s.recordKey(p)).Result()
		s.primaries[i].hadRecord = left > scratchTTL || err != nil
	}
	return nil
}

func primariesOf(ctx context.Context, cluster *redis.ClusterClient) ([]primary, error) {
	const hashTags = 1 << 17 // enough to reach every slot
	var primaries []primary
	for hashTag := range hashTags {
		node, err := cluster.MasterForKey(ctx, strconv.Itoa(hashTag))
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(primaries, func(p primary) bool { return p.Client == node }) {
			primaries = append(primaries, primary{Client: node, hashTag: hashTag})
		}
	}
	return primaries, nil
}

func connectionAdvice(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case redis.IsAuthError(err):
		return "Check the user in the URL, and the password there or in " + passwordVariable + "."
	case redis.IsPermissionError(err):
		return "Give the user the ACL rules in docs/operations.md."
	case redis.HasErrorPrefix(err, "This instance has cluster support disabled"):
		return "The server is not part of a Cluster: leave out -cluster."
	case untrusted:
		return "Use the host name that the certificate has, and give its authority with -cacert."
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return "The server hung up. If it wants TLS, use rediss://, and -cert if it wants a client certificate."
	}
	return "Check the address, that the server runs, and whether it wants TLS (rediss://) or not (redis://)."
}

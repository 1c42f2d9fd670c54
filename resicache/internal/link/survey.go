package link

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

var databaseField = regexp.MustCompile(`\bdb=(\d+)`)

// survey completes a view with what kind of server and address it has.
func (s *shard) survey(ctx context.Context, view, old *View) error {
	if !view.named {
		if err := s.refuseReplica(ctx); err != nil {
			return err
		}
	}
	if old != nil {
		view.channels = old.channels
	} else {
		db, err := s.database(ctx)
		if err != nil {
			return err
		}
		view.channels = fmt.Sprintf("%s%d:", s.link.Home, db) // channels, unlike keys, are shared by all databases
	}
	if err := s.testRouting(ctx, view, old); err != nil {
		return err
	}
	switch {
	case !s.link.Fence:
		view.unfit = nil
	case view.routed:
		view.unfit = errRouter
	}
	view.fenced = s.link.Fence && !view.embedded
	if view.embedded || view.witness == nil {
		view.record = wire.Record{Identity: wire.NoIdentity}
	}
	return nil
}

// refuseReplica is for a server without INFO, which may be a replica that takes writes.
func (s *shard) refuseReplica(ctx context.Context) error {
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
	s.send(ctx, hello)
	if err := hello.Err(); err != nil && !fromServer(err) {
		return err
	}
	if hello.Val()["role"] == "replica" {
		return errWritableReplica
	}
	return nil
}

// database asks the server if the client may select one on its own, as a Cluster client over Sentinel does.
func (s *shard) database(ctx context.Context) (int, error) {
	options := s.rdb.Options()
	if options.OnConnect == nil {
		return options.DB, nil
	}
	info := redis.NewStringCmd(ctx, "client", "info")
	s.send(ctx, info)
	if err := info.Err(); err != nil && !fromServer(err) {
		return 0, err
	}
	if match := databaseField.FindStringSubmatch(info.Val()); match != nil {
		return strconv.Atoi(match[1])
	}
	return options.DB, nil
}

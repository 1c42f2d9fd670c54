package link

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// identifyRounds is enough to read a record, replace it, lose that race, and try the winner's.
const identifyRounds = 5

// miniredisRefusal is how miniredis, and no server, answers INFO replication.
const miniredisRefusal = "section (replication) is not supported"

// current returns the view to send commands with. Their check tells whether it still holds.
func (s *shard) current(ctx context.Context) (*View, error) {
	if view := s.view.Load(); view != nil && !s.outdated.Load() {
		return view, nil
	}
	return s.probe(ctx)
}

// probe finds out which primary the server is, and whether it is fit to cache on.
func (s *shard) probe(ctx context.Context) (*View, error) {
	view, err := s.look(ctx, s.view.Load())
	s.notePermission(lua.Identify, err)
	switch {
	case redis.IsReadOnlyError(err):
		s.refusesWrites()
		s.demoted.Store(s.view.Load())
		return nil, errReplica
	case redis.IsNoReplicasError(err):
		s.refusesWrites()
	case redirected(err) && s.link.cluster == nil:
		s.setUnfit(errSharded)
		return nil, errSharded
	}
	if err != nil {
		return nil, unavailable(err)
	}
	s.adoptView(view)
	return view, nil
}

// refusesWrites reacts to a server that may have been replaced, and gets no invalidations.
func (s *shard) refusesWrites() {
	if !s.outdated.Swap(true) {
		s.link.Failover(false)
	}
}

func (s *shard) adoptView(view *View) {
	for {
		old := s.view.Load()
		if old != nil && old.sent > view.sent {
			return
		}
		if s.view.CompareAndSwap(old, view) {
			s.outdated.Store(false)
			s.setUnfit(view.unfit)
			if old != nil && old.identity != view.identity {
				s.link.replaced()
			}
			return
		}
	}
}

func (s *shard) look(ctx context.Context, old *View) (view *View, err error) {
	if old != nil && old.embedded && !old.routed {
		return s.readClock(ctx, *old)
	}
	// A key that is moving to another primary cannot hold this one's record.
	const mostMoving = 8
	err, tried := errNoSlots, 0
	for key := range s.recordKeys {
		view, err = s.identify(ctx, key, old)
		if tried++; !redirected(err) || tried == mostMoving {
			break
		}
	}
	if err == nil {
		err = s.survey(ctx, view, old)
	}
	return view, err
}

func (s *shard) readClock(ctx context.Context, view View) (*View, error) {
	clock := redis.NewTimeCmd(ctx, "time")
	view.sent = s.link.Now()
	s.send(ctx, clock)
	view.clock, view.answered = time.Duration(clock.Val().UnixNano()), s.link.Now()
	return &view, clock.Err()
}

// identify returns a view whose record is this server's own. It replaces one that came
// by replication or from a snapshot: the server lacks the witness that such a record names.
func (s *shard) identify(ctx context.Context, key string, old *View) (*View, error) {
	var known record
	if old != nil {
		known = old.record
	}
	expected, replacing := known, false
	var view *View
	for range identifyRounds {
		var err error
		if view, err = s.readRecord(ctx, key, expected, known, replacing); err != nil {
			return nil, err
		}
		if view.witness != nil && !s.wasDemoted(view) {
			return view, nil
		}
		// A record that is new to us may have a witness too.
		replacing = view.token == "" || view.record == expected
		expected = view.record
	}
	view.witness, view.unfit = nil, errNoIdentity
	return view, nil
}

// wasDemoted is for a server without INFO: a witness outlives a demotion and a promotion.
func (s *shard) wasDemoted(view *View) bool {
	demoted := s.demoted.Load()
	return !view.byInfo && demoted != nil && demoted.token == view.token
}

// readRecord is one round trip, which may replace the expected record. The view
// has a witness if the server has the one that its record names.
func (s *shard) readRecord(ctx context.Context, key string, expected, known record, replacing bool) (*View, error) {
	view := &View{recordKey: key, sent: s.link.Now()}
	var cmds []redis.Cmder
	token, newToken := expected.token, ""
	if replacing {
		newToken = wire.NewToken()
		token = newToken
	}
	witness := lua.Witness(token)
	if replacing {
		// Resent after a failover, it would vouch for a record that replication brought.
		cmds = append(cmds, neverResent{redis.NewStringCmd(ctx, "eval", witness.Source, 1, key)})
	}
	args := view.sharedArgs([]any{"eval", lua.Identify.Source, 1, key})
	identify := redis.NewStringCmd(ctx, append(args, newToken, expected.text, known.text, s.link.SwitchTime.Milliseconds())...)
	vouch := redis.NewStringCmd(ctx, "evalsha", witness.SHA, 1, key)
	info := redis.NewStringCmd(ctx, "info", "replication")
	cmds = append(cmds, identify, info) // go-redis leaves a replica only if a pipeline's first command is refused
	if token != "" {
		cmds = append(cmds, vouch)
	}
	s.send(ctx, cmds...)
	view.answered = s.link.Now()

	if err := identify.Err(); err != nil {
		return nil, err
	}
	if err := vouch.Err(); err != nil && !unknownScript(err) && !strings.Contains(err.Error(), "WRONGTYPE") {
		return nil, err
	}
	const atNamed, atRecord = 16, 24
	reply := identify.Val()
	micros, err := strconv.ParseInt(reply[:min(atNamed, len(reply))], 10, 54)
	if err != nil || len(reply) < atRecord {
		return nil, errMalformed
	}
	named := reply[atNamed:atRecord]
	view.clock, view.named, view.record = time.Duration(micros)*time.Microsecond, named != noIdentity, parseRecord(reply[atRecord:])
	view.byInfo = view.named && namesPrimary(info.Val(), named)
	view.needsReplicas = needsReplicas(info.Val())
	view.embedded = !view.named && info.Err() != nil && strings.Contains(info.Err().Error(), miniredisRefusal)
	if view.token != "" && view.token == token && vouch.Val() == view.text && (!view.named || named == view.identity) {
		view.witness = witness
	}
	return view, nil
}

type neverResent struct{ *redis.StringCmd }

func (neverResent) NoRetry() bool { return true }

var database = regexp.MustCompile(`\bdb=(\d+)`)

// survey completes a view with what kind of server and address it has.
func (s *shard) survey(ctx context.Context, view, old *View) error {
	if !view.named {
		if err := s.refuseReplica(ctx); err != nil {
			return err
		}
	}
	if old != nil {
		view.channels = old.channels
	} else if db, err := s.database(ctx); err != nil {
		return err
	} else {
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
		view.record = record{identity: noIdentity}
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
	if match := database.FindStringSubmatch(info.Val()); match != nil {
		return strconv.Atoi(match[1])
	}
	return options.DB, nil
}

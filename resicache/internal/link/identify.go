package link

import (
	"cmp"
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// identifyRounds is enough to read a record, replace it, lose that race, and try the winner's.
const identifyRounds = 5

// miniredisRefusal is how miniredis, and no server, answers INFO replication.
const miniredisRefusal = "section (replication) is not supported"

// identify returns a view whose record is this server's own. It replaces one that came
// by replication or from a snapshot: the server lacks the witness that such a record names.
func (s *shard) identify(ctx context.Context, key string, old *View) (*View, error) {
	call := wire.Identify{Key: key, SwitchTime: s.link.SwitchTime}
	if old != nil {
		call.Known = old.record
		call.Expected = old.record
	}
	var view *View
	for range identifyRounds {
		var err error
		view, err = s.readRecord(ctx, call)
		if err != nil {
			return nil, err
		}
		if view.witness != nil && !s.wasDemoted(view) {
			return view, nil
		}
		// A record that is new to us may have a witness too, so it is tried before it is replaced.
		call.NewToken = ""
		if view.record.Token == "" || view.record == call.Expected {
			call.NewToken = wire.NewToken()
		}
		call.Expected = view.record
	}
	view.witness = nil
	view.unfit = errNoIdentity
	return view, nil
}

// wasDemoted is for a server without INFO: a witness outlives a demotion and a promotion.
func (s *shard) wasDemoted(view *View) bool {
	demoted := s.demoted.Load()
	return !view.byInfo && demoted != nil && demoted.record.Token == view.record.Token
}

// readRecord is one round trip, which may replace the expected record. The view
// has a witness if the server has the one that its record names.
func (s *shard) readRecord(ctx context.Context, call wire.Identify) (*View, error) {
	view := &View{recordKey: call.Key, sent: s.link.Now()}
	token := cmp.Or(call.NewToken, call.Expected.Token)
	witness := lua.Witness(token)
	identify := redis.NewStringCmd(ctx, call.Command()...)
	info := redis.NewStringCmd(ctx, "info", "replication")
	vouch := redis.NewStringCmd(ctx, "evalsha", witness.SHA, 1, call.Key)

	var cmds []redis.Cmder
	if call.NewToken != "" {
		// Resent after a failover, it would vouch for a record that replication brought.
		cmds = append(cmds, neverResent{redis.NewStringCmd(ctx, "eval", witness.Source, 1, call.Key)})
	}
	cmds = append(cmds, identify, info) // go-redis leaves a replica only if a pipeline's first command is refused
	if token != "" {
		cmds = append(cmds, vouch)
	}
	s.send(ctx, cmds...)
	view.answered = s.link.Now()

	if err := identify.Err(); err != nil {
		return nil, err
	}
	err := vouch.Err()
	if err != nil && !unknownScript(err) && !strings.Contains(err.Error(), "WRONGTYPE") {
		return nil, err
	}
	reply, ok := wire.ParseIdentified(identify.Val())
	if !ok {
		return nil, errMalformed
	}
	view.clock = reply.Clock
	view.record = reply.Record
	view.named = reply.Named != wire.NoIdentity
	view.byInfo = view.named && namesPrimary(info.Val(), reply.Named)
	view.needsReplicas = needsReplicas(info.Val())
	view.embedded = !view.named && info.Err() != nil && strings.Contains(info.Err().Error(), miniredisRefusal)

	record := reply.Record
	witnessed := token != "" && record.Token == token && vouch.Val() == record.Text
	contradicted := view.named && reply.Named != record.Identity
	if witnessed && !contradicted {
		view.witness = witness
	}
	return view, nil
}

type neverResent struct{ *redis.StringCmd }

func (neverResent) NoRetry() bool { return true }

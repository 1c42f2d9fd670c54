package link

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"
)

// sendChecked returns nil only if the primary of the view gave the replies, and takes writes.
// The check ends the commands' own pipeline. A probe would vouch only for its own moment,
// and so would a check of each new connection: one outlives a demotion and a promotion.
func (s *shard) sendChecked(ctx context.Context, view *View, cmds []redis.Cmder) error {
	first := len(cmds)
	cmds, identity := view.appendCheck(ctx, cmds)
	s.send(ctx, cmds...)
	for _, cmd := range cmds[first:] {
		err := cmd.Err()
		if fromServer(err) {
			return errUnconfirmed
		}
		if err != nil {
			return unavailable(err)
		}
	}
	if !view.matches(identity.Val()) || s.wasDemoted(view) {
		return errUnconfirmed
	}
	return nil
}

// appendCheck also returns the command whose reply says which primary it is.
func (v *View) appendCheck(ctx context.Context, cmds []redis.Cmder) (_ []redis.Cmder, identity *redis.StringCmd) {
	if !v.byInfo {
		identity = redis.NewStringCmd(ctx, "evalsha", v.witness.SHA, 1, v.recordKey) // it tries a write too
		return append(cmds, identity), identity
	}
	// INFO shows a replica, but not whether a primary has enough of them. This write changes nothing.
	if v.needsReplicas {
		cmds = append(cmds, redis.NewBoolCmd(ctx, "pexpire", v.recordKey, "0", "gt"))
	}
	identity = redis.NewStringCmd(ctx, "info", "replication")
	return append(cmds, identity), identity
}

func (v *View) matches(reply string) bool {
	if !v.byInfo {
		return reply == v.record.Text
	}
	return namesPrimary(reply, v.record.Identity) && needsReplicas(reply) == v.needsReplicas
}

func namesPrimary(info, identity string) bool {
	_, id, _ := strings.Cut(info, "master_replid:")
	return strings.HasPrefix(id, identity) && strings.Contains(info, "role:master")
}

// needsReplicas goes by min_slaves_good_slaves, which INFO has only under min-replicas-to-write.
func needsReplicas(info string) bool { return strings.Contains(info, "_good_") }

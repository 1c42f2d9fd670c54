package model_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/model"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func tagged(a model.Answer, tags ...string) model.Answer {
	a.Tags = tags
	return a
}

func TestWhatAReadMayReturn(t *testing.T) {
	v0, v1, absent := model.Answer{}, model.Answer{Version: 1}, model.Answer{Absent: true}
	for name, story := range map[string]struct {
		tell               func(k *model.Key) model.Read
		allowed, forbidden []model.Answer
	}{
		"nothing that the origin never held": {
			func(k *model.Key) model.Read { return k.BeginRead(0) },
			[]model.Answer{v0}, []model.Answer{v1, absent},
		},
		"a bare commit promises nothing": {
			func(k *model.Key) model.Read { k.Commit(true); return k.BeginRead(0) },
			[]model.Answer{v0, v1}, nil,
		},
		"a marked commit is seen at once": {
			func(k *model.Key) model.Read { k.Commit(true, model.Self); return k.BeginRead(0) },
			[]model.Answer{v1}, []model.Answer{v0},
		},
		"but not by a read that began before it": {
			func(k *model.Key) model.Read { defer k.Commit(false, model.Self); return k.BeginRead(0) },
			[]model.Answer{v0, absent}, []model.Answer{v1},
		},
		"an invalidation stands for the version at its start": {
			func(k *model.Key) model.Read {
				k.Commit(true)
				w := k.BeginWrite(model.Self)
				k.Commit(false)
				w.Succeed()
				return k.BeginRead(0)
			},
			[]model.Answer{v1, absent}, []model.Answer{v0},
		},
		"an announced row is never absent": {
			func(k *model.Key) model.Read {
				k.Commit(false, model.Self)
				k.Commit(true, model.Self)
				return k.BeginRead(0)
			},
			[]model.Answer{{Version: 2}}, []model.Answer{absent},
		},
		"a failed invalidation binds its own instance": {
			func(k *model.Key) model.Read {
				k.Commit(true)
				k.BeginWrite(model.Self).Postpone(0)
				return k.BeginRead(0)
			},
			[]model.Answer{v1}, []model.Answer{v0},
		},
		"and no other": {
			func(k *model.Key) model.Read {
				k.Commit(true)
				k.BeginWrite(model.Self).Postpone(0)
				return k.BeginRead(1)
			},
			[]model.Answer{v0}, nil,
		},
		"a write of a tag binds only the answers that have it": {
			func(k *model.Key) model.Read {
				k.Commit(true)
				k.BeginWrite("a").Succeed()
				return k.BeginRead(0)
			},
			[]model.Answer{v0, tagged(v0, "b"), tagged(v1, "a")}, []model.Answer{tagged(v0, "b", "a")},
		},
		"a write of the key binds them all": {
			func(k *model.Key) model.Read { k.Commit(true, model.Self); return k.BeginRead(0) },
			[]model.Answer{tagged(v1, "a")}, []model.Answer{tagged(v0, "a")},
		},
		"a commit under a marked tag is seen at once": {
			func(k *model.Key) model.Read { k.Commit(false, "a"); return k.BeginRead(0) },
			[]model.Answer{v0, tagged(absent, "a")}, []model.Answer{tagged(v0, "a")},
		},
		"an unfenced failover voids the calls under way": {
			func(k *model.Key) model.Read {
				k.Commit(true, model.Self)
				w := k.BeginWrite(model.Self)
				k.Forget()
				w.Succeed()
				return k.BeginRead(0)
			},
			[]model.Answer{v0}, []model.Answer{absent},
		},
	} {
		t.Run(name, func(t *testing.T) {
			read := story.tell(model.NewKey(true))
			for _, answer := range story.allowed {
				if err := read.Check(answer); err != nil {
					t.Error(err)
				}
			}
			for _, answer := range story.forbidden {
				if read.Check(answer) == nil {
					t.Errorf("%v was allowed", answer)
				}
			}
		})
	}
}

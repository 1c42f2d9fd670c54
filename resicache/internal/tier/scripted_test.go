package tier

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// scripted answers the roster's scripts in Redis's place, so that a test can choose any reply and its time.
type scripted struct {
	replies chan string // for each script but Acknowledge, which needs none

	mu   sync.Mutex
	sent []string
}

// refusal is the reply that stands for an error.
const refusal = "refusal"

// onScriptedNetwork starts with a primary that is long established, and cheap to probe.
func onScriptedNetwork(t *testing.T, test func(network, *scripted)) {
	synctest.Test(t, func(t *testing.T) {
		n := network{T: t, server: memredis.New(t)}
		s := &scripted{replies: make(chan string, 1)}
		defer close(s.replies)
		n.server.Direct.AddHook(s)
		test(n, s)
	})
}

func (*scripted) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*scripted) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (s *scripted) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	scripts := []*lua.Script{lua.Heartbeat, lua.Announce, lua.Acknowledge, lua.Leave}
	return func(ctx context.Context, cmd redis.Cmder) error {
		i := slices.IndexFunc(scripts, func(script *lua.Script) bool {
			return cmd.Name() == "evalsha" && cmd.Args()[1] == script.SHA
		})
		if i < 0 {
			return next(ctx, cmd)
		}
		const sharedArgs = 8 // with the command's name, its script and its key
		var args []string
		for _, arg := range cmd.Args()[sharedArgs:] {
			args = append(args, *arg.(*string))
		}
		s.mu.Lock()
		s.sent = append(s.sent, callOf(scripts[i], args...))
		s.mu.Unlock()
		reply := "S"
		if scripts[i] != lua.Acknowledge {
			reply = <-s.replies
		}
		if reply == refusal {
			return refuse()
		}
		cmd.(*redis.Cmd).SetVal(reply)
		return nil
	}
}

func callOf(script *lua.Script, args ...string) string { return fmt.Sprintf("%s%q", script.Name, args) }

// takeSent returns the calls since its last call, once nothing more can happen.
func (s *scripted) takeSent() []string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	sent := s.sent
	s.sent = nil
	return sent
}

// answer gives the script that waits its reply, and lets its caller act on it.
func (s *scripted) answer(reply string) {
	s.replies <- reply
	synctest.Wait()
}

// breakSubscription ends a store's subscription. If it stays down, the next is never confirmed.
func (n network) breakSubscription(r *Roster, staysDown bool) {
	n.server.SetReply("SUBSCRIBE", nil)
	if staysDown {
		n.server.SetReply("SUBSCRIBE", func() string { return "no confirmation" })
	}
	r.link.Resubscribe()
	synctest.Wait()
}

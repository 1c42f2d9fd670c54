package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/chaos/server"
)

// restricted returns s for a user with the rights that managed services give, which lack INFO.
func (s Scenario) restricted() Scenario {
	s.Name = "restricted-" + s.Name
	return s.asUser("+@all -@dangerous", "INFO")
}

// asUser returns s for a user with the ACL rules, which deny the command.
func (s Scenario) asUser(rules string, denied ...any) Scenario {
	s.Fault += " The instances log in as a user with " + rules + "."
	s.servers.ACL, s.real = rules, true
	script := s.script
	s.script = func(t *trial) {
		t.confirmDenied(denied)
		script(t)
		t.confirmLogin()
		t.fault(fmt.Sprint(denied[0], " is denied"))()
	}
	return s
}

func (t *trial) confirmDenied(command []any) {
	client := t.servers.Client()
	defer client.Close()
	if err := client.Do(t.ctx, command...).Err(); err == nil || !strings.HasPrefix(err.Error(), "NOPERM") {
		t.must(errors.Join(fmt.Errorf("the server did not deny %v", command[0]), err))
	}
}

// confirmLogin fails a subject whose own client ignored the login, and so had every right.
func (t *trial) confirmLogin() {
	if !slices.ContainsFunc(t.servers.Primaries(), func(node *server.Node) bool {
		connected := strings.Contains(node.Admin().ClientList(t.ctx).Val(), " user="+server.User+" ")
		// A client that connects for each request is not listed. The suite's own clients never send AUTH.
		return connected || strings.Contains(node.Admin().Info(t.ctx, "commandstats").Val(), "cmdstat_auth:")
	}) {
		t.must(errors.New("the subject did not log in with Env.Options.Username"))
	}
}

package subject

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos"
)

func TestEachFeatureFailsWithItsFlaw(t *testing.T) {
	var cases sync.WaitGroup // they mostly wait, so more run at once than t.Parallel would allow
	defer cases.Wait()
	for name, c := range map[string]struct {
		subject  chaos.Subject
		scenario string
		want     chaos.Promise
	}{
		"the loader omits its tag":  {tagsSubject(omitsLoaderTag), "slow-origin", chaos.Fresh},
		"a page omits its tags":     {pagesSubject(omitsPageTags), "rollback", chaos.Linearizable},
		"a rollback is not named":   {pagesSubject(hidesRollback), "rollback", chaos.Available},
		"always on the replica":     {replicaSubject(alwaysOnReplica), "slow-origin", chaos.Fresh},
		"the next release's rename": {shapesSubject(renamesCache), "slow-origin", chaos.Fresh},
	} {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				c.subject.Scenarios = nil
				report, err := chaos.Run(t.Context(), []chaos.Subject{c.subject}, chaos.Options{Scenarios: []string{c.scenario}, Duration: 300 * time.Millisecond})
				if err != nil {
					t.Fatal(err)
				}
				if result := report.Results[0]; !slices.Contains(result.Broken(), c.want) || result.Reason != "" {
					t.Errorf("%s, want %s violated and the scenario finished:\n%s", result.Status, c.want, result.Details())
				}
			})
		})
	}
}

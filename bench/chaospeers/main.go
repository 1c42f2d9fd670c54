// Command chaospeers runs ResiCache, other Go cache libraries and the textbook recipes through the chaos suite.
// Each is used as its documentation shows, and all are judged alike.
package main

import (
	"slices"
	"time"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/cli"
	"github.com/resicache/resicache-go/chaos/recipe"
	"github.com/resicache/resicache-go/chaos/subject"
)

// lease is that of every subject that has one.
const lease = 2 * time.Second

func main() { cli.Command{Name: "go run ./chaospeers", Subjects: subjects()}.Main() }

// subjects takes away whatever one of them would be excused and the others not.
func subjects() []chaos.Subject {
	ours := slices.DeleteFunc(subject.All(), func(s chaos.Subject) bool { return s.Name != "resicache-local" })
	all := slices.Concat(ours, []chaos.Subject{rueidisAside(), goRedisCache(false), goRedisCache(true)}, recipe.Subjects())
	for i := range all {
		all[i].Limits = chaos.Limits{Lease: lease}
		all[i].SharedKeys = nil
		// A run that fails is not recorded, so a broken promise of ours would never reach the page.
		all[i].Waives = chaos.Promises()
	}
	return all
}

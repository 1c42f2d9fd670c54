// Command chaospeers runs ResiCache, other Go cache libraries and the textbook recipes through the chaos suite.
//
// The others waive every promise, since the promises are ResiCache's. Each is used as its documentation shows.
package main

import (
	"slices"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/cli"
	"github.com/resicache/resicache-go/chaos/recipe"
	"github.com/resicache/resicache-go/chaos/subject"
)

func main() {
	ours := slices.DeleteFunc(subject.All(), func(s chaos.Subject) bool { return s.Name != "resicache-local" })
	cli.Command{
		Name:     "go run ./chaospeers",
		Subjects: slices.Concat(ours, []chaos.Subject{rueidisAside(), goRedisCache(false), goRedisCache(true)}, recipe.Subjects()),
	}.Main()
}

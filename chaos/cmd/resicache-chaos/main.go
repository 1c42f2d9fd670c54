// Command resicache-chaos runs ResiCache, and textbook recipes for comparison, through the chaos suite.
// Run it with -h for its flags, and with -list for its subjects and scenarios.
package main

import (
	"github.com/testcontainers/testcontainers-go/log"

	"github.com/resicache/resicache-go/chaos/cli"
	"github.com/resicache/resicache-go/chaos/container"
	"github.com/resicache/resicache-go/chaos/recipe"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/chaos/subject"
)

func main() {
	log.SetDefault(log.NewNoopLogger()) // it would print nine lines for each container
	cli.Command{
		Name:     "resicache-chaos",
		Subjects: append(subject.All(), recipe.Subjects()...),
		Default:  "resicache*",
		Docker:   func(image string) server.Launcher { return container.Launcher{Image: image} },
	}.Main()
}

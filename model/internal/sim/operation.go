package sim

import "slices"

// Only returns what a lookup or a script does to its i-th key, as a command of its own that nobody waits for.
func (c *Command) Only(i int) *Command {
	only := c.Copy()
	only.Keys = c.Keys[i : i+1]
	if c.Name == "lookup" {
		only.args = []string{"get", c.Keys[i]}
	} else {
		only.args = slices.Concat(c.args[:2], []string{"1", c.Keys[i]}, c.SharedArgs(), c.Args(i))
	}
	return only
}

// SharedArgs returns the arguments that a script has for all its keys. A change to them is sent on.
func (c *Command) SharedArgs() []string { return c.args[3+len(c.Keys):][:sharedArgs] }

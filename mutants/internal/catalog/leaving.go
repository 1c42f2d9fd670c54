package catalog

// leaving attacks what is done for a caller that leaves while its call is under way.
var leaving = []Mutant{
	{
		Name: "fill-after-caller-left", Promise: "P4", Bug: "A `Set` whose caller has left is stored, and no local tier is told",
		File: flight + "step.go", Old: `f.wanted() || !f.private`, New: `true`,
		Race: "TestSetWhoseCallerHasLeftStoresNothing",
	},
	{
		Name: "announced-before-fill", Promise: "P4", Bug: "A `Refresh` tells the local tiers while its fill is still on its way",
		File: "overwrite.go", Old: `it.leftAt != flight.Landed`, New: `false`,
		Race: "TestFillThatOutlastsItsRefreshLeavesNoOldCopy",
	},
	{
		Name: "unmark-overtakes-mark", Promise: "P7", Bug: "A cancelled `Update` unmarks while its mark is still on its way",
		File: write + "task.go", Old: `<-answered`, New: `_ = answered`,
		Race: "TestCallThatEndsDuringItsFirstScriptLeavesNothing/Update,_and_the_store_closes",
	},
	{
		Name: "release-overtakes-acquire", Promise: "P7", Bug: "A cancelled flight releases while its `acquire` is still on its way",
		File: "grant.go", Old: `Each(g.detached`, New: `Each(g.ctx`,
		Race: "TestCallThatEndsDuringItsFirstScriptLeavesNothing/Refresh,_and_the_store_closes",
	},
}

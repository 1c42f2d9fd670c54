package stepwise

import "slices"

// Promise also lets the backlog finish.
func (d *pagesDriver) Promise() error {
	d.finishCalls()
	d.release(writer)
	d.pass(2 * beat)
	if d.isOwed() {
		d.breaks("the write stays in the backlog")
	}
	return d.system.Promise()
}

func (d *pagesDriver) observe() []string {
	facts := slices.Concat(d.wireFacts(), d.callFacts())
	if d.origin() > 0 && d.writerIsIdle() && !d.isOwed() {
		d.promised = d.origin()
		facts = append(facts, "the write is settled")
	}
	facts = append(facts, d.entryFacts(tag, tagID, d.versions)...)
	for _, item := range []string{row, page} {
		facts = append(facts, d.entryFacts(item, idOf[item], d.versions)...)
		facts = append(facts, d.readers[item].hitFacts("a hit of the "+item+" gets")...)
		if d.members != nil {
			facts = append(facts, rowFacts("the copy of the "+item+" is", d.members[item].localCopy())...)
		}
	}
	return facts
}

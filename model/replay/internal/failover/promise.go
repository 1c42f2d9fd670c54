package failover

import (
	"errors"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// Promise has each store read at both servers: as things stand, after a probe of the primary, and after its fill.
// finishBatch judges what each read returns.
func (d *driver) Promise() error {
	primary := d.inRole(sim.Primary)[0]
	for _, name := range d.setup.Constants.Set("Stores") {
		s := d.store(name)
		d.finishBatch(s)
		close(s.loaderMayEnd)
		d.net.Pass(0)
		d.readEverywhere(s)
		d.probe(s, primary, 0)
		d.readEverywhere(s)
		if d.fill(s, primary) == nil {
			d.readEverywhere(s)
		}
	}
	if d.setup.Violates == "MarkSurvives" && d.on(primary).Entry(id).Kind != "mark" {
		return errors.New("the mark of a write that is running is gone")
	}
	return d.broken
}

func (d *driver) readEverywhere(s *store) {
	for _, name := range names {
		d.offer(s, d.named[name])
	}
}

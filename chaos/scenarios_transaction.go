package chaos

import (
	"context"
	"errors"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
)

func transactionScenarios() []Scenario {
	rollback := Scenario{Name: "rollback", Fault: "A transaction over three cached rows is rolled back, while another instance reads them one by one and as a batch. The next one commits.",
		Aims: []Promise{Linearizable, Available}, needsOrigin: transacts, script: rollbackThenCommit}
	return []Scenario{
		rollback, rollback.on(server.Cluster),
		{Name: "batch-of-old-copies", Fault: "An instance hears late of an invalidation, and meanwhile reads a new batch with the row that it has a local copy of.",
			Aims: []Promise{Fresh}, localTier: true, needsOrigin: transacts, script: batchOfOldCopies},
		{Name: "lost-marks", Fault: "The same happens at the end of a transaction, whose marks Redis has evicted, so that the old rows were cached again.",
			Aims: []Promise{Fresh}, localTier: true, losesData: true, needsOrigin: transacts, script: lostMarks},
	}
}

// A transaction has rows that one instance writes together, and another reads.
type transaction struct {
	writer, reader *instance
	transactor     Transactor
	keys           []string
}

func (t *trial) openTransaction() transaction {
	writer := t.open()
	transactor, ok := writer.cache.(Transactor)
	if !ok {
		t.notApplicable("the subject is no Transactor")
	}
	tx := transaction{writer: writer, reader: t.open(), transactor: transactor}
	t.ready(tx.writer, tx.reader)
	return tx
}

// onNewRows returns the transaction with rows that the reader has cached.
func (tx transaction) onNewRows(prefix string) transaction {
	tx.keys = numbered(prefix+tx.writer.t.origin.newValue()+"-", 3)
	tx.writer.put(tx.keys...)
	tx.reader.awaitCached(tx.keys...)
	tx.read()
	return tx
}

// read reads the rows in every way, and reports whether the origin was spared.
func (tx transaction) read() (spared bool) {
	in := tx.reader
	before := in.t.origin.total()
	if batch, ok := in.cache.(BatchGetter); ok {
		in.readMany(batch, tx.keys)
	}
	for _, key := range tx.keys {
		in.read(key)
	}
	return in.t.origin.total() == before
}

func (tx transaction) run(body writeBody) error {
	return tx.writer.transact(tx.transactor, tx.keys, body)
}

// cachedAfterRollback reports whether the rows took no more than one round of loads to be hits again.
func (tx transaction) cachedAfterRollback() bool {
	err := tx.run(func(context.Context, func()) error {
		tx.read()
		tx.writer.t.fault("a rollback")()
		return ErrRolledBack
	})
	tx.read()
	return errors.Is(err, ErrRolledBack) && tx.read()
}

func rollbackThenCommit(t *trial) {
	const leastRounds = 5 // on a busy machine, a timeout may spoil one
	pair := t.openTransaction()
	rollbacks, cached := 0, 0
	round := func() {
		tx := pair.onNewRows(updatedPrefix)
		rollbacks++
		if tx.cachedAfterRollback() {
			cached++
		}
		_ = tx.run(func(_ context.Context, commit func()) error { // the history says what follows from a failure
			tx.read()
			commit()
			tx.read()
			return nil
		})
		tx.read()
	}
	t.repeat(round)
	for rollbacks < leastRounds {
		round()
	}
	t.measure("rollbacks followed by hits at once, %", float64(100*cached/rollbacks))
	if 2*cached < rollbacks {
		t.advise(Available, adviceRolledBack)
		t.violate(Available, "after %d of %d rollbacks, the rows stayed uncached", rollbacks-cached, rollbacks)
	}
}

// readBatchDuring holds back what Redis announces to the reader while a write ends. The reader then asks for
// a batch that it never had, which it may build from its old copies of the rows. It asks again after the write.
func (tx transaction) readBatchDuring(write func()) {
	t, in := tx.reader.t, tx.reader
	batch, ok := in.cache.(BatchGetter)
	if !ok {
		t.notApplicable("the subject is no BatchGetter")
	}
	news := in.inject(proxy.Rule{Fault: proxy.ReplyLatency, Delay: patience, When: func(c *proxy.Command) bool { return c.Push }})
	writing := t.start(write)
	writing.within(settle)
	in.readMany(batch, tx.keys[:2])
	news.Remove()
	t.await("the write to return", writing)
	in.readMany(batch, tx.keys[:2])
	tx.read()
}

func batchOfOldCopies(t *trial) {
	pair := t.openTransaction()
	t.repeat(func() {
		tx := pair.onNewRows("row-")
		tx.reader.awaitLocal(tx.keys[0])
		tx.readBatchDuring(func() { _ = tx.writer.write(tx.keys[0], t.origin.newValue()) }) // the history says what follows from a failure
	})
}

// commitWithLostMarks reports whether the old rows were cached again. They are not if the writer renews its marks first.
func (tx transaction) commitWithLostMarks() (cachedAgain bool) {
	t := tx.writer.t
	begun := newGate(t.ctx)
	committing := t.start(func() {
		_ = tx.run(func(ctx context.Context, commit func()) error { // the history says what follows from a failure
			defer commit()
			return begun.pass(ctx)
		})
	})
	t.await("the transaction to begin", begun.reached)
	t.evictRows(tx.keys)
	tx.read()
	tx.read()
	cachedAgain = tx.read()
	tx.readBatchDuring(func() {
		begun.open(nil)
		<-committing
	})
	return cachedAgain
}

func lostMarks(t *trial) {
	pair := t.openTransaction()
	t.repeat(func() {
		if !t.eventually(func() bool { return pair.onNewRows(updatedPrefix).commitWithLostMarks() }) {
			t.must(errors.New("the old rows were never cached again during a transaction; this scenario needs a row's key in the name of its Redis key"))
		}
	})
}

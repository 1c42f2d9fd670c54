package link

import (
	"slices"
	"time"
)

// lateAfter is when a batch that was sent is first looked at.
func (bt *batcher) lateAfter() time.Duration { return bt.link.Timeout / 4 }

// setTimer only ever brings the timer forward. It needs bt.mu.
func (bt *batcher) setTimer(now, wait time.Duration) {
	at := now + wait
	if bt.timerAt != 0 && bt.timerAt <= at {
		return
	}
	bt.timerAt = at
	if bt.timer == nil {
		bt.timer = time.AfterFunc(wait, bt.onTimer)
	} else {
		bt.timer.Reset(wait)
	}
}

// onTimer fails the batches that have timed out, and gets a sender for what waits behind a slow one.
func (bt *batcher) onTimer() {
	bt.mu.Lock()
	now := bt.link.instant()
	allBusy := len(bt.sending) == maxSenders
	timedOut := bt.removeTimedOut(now)
	var unsent []*batch
	// With every sender stuck, the queue has waited long enough, and would wait as long again.
	if len(timedOut) > 0 && (bt.retired || (allBusy && !timedOut[0].predatesRecovery(now))) {
		unsent = bt.queue
		bt.queue = nil
	}
	if len(bt.queue) > bt.starting {
		bt.startSender()
	}
	wantsProbe := bt.markProbed(now)
	bt.timerAt = 0
	if len(bt.sending) > 0 {
		left := bt.link.Timeout - now.since(bt.sending[0].start)
		bt.setTimer(now.at, bt.link.nextCheck(min(left, bt.lateAfter())))
	}
	bt.mu.Unlock()

	if wantsProbe {
		bt.shard.queueProbe()
	}
	for _, b := range timedOut {
		bt.shard.noteResult(ErrTimeout)
		b.finish(nil, ErrTimeout)
	}
	for _, b := range unsent {
		b.finish(nil, ErrTimeout)
	}
}

// predatesRecovery reports whether a batch's timeout was stretched beyond the end of an outage. If it
// failed the queue, those callers would all load, and starve the process again though Redis is back.
func (b *batch) predatesRecovery(now instant) bool {
	stretched := now.at-b.start.at >= 2*b.batcher.link.Timeout
	return stretched && b.overtaken()
}

// removeTimedOut ends the senders of batches that have timed out, and returns the batches that are to fail. It needs bt.mu.
func (bt *batcher) removeTimedOut(now instant) (failed []*batch) {
	for len(bt.sending) > 0 && now.since(bt.sending[0].start) >= bt.link.Timeout {
		b := bt.sending[0]
		bt.sending = slices.Delete(bt.sending, 0, 1)
		b.cancel()
		if b.mayBeOversize() {
			bt.minWeight = cautiousWeight
		}
		if b.isOversize() && !bt.retired {
			bt.link.running.Go(b.resendInParts)
		} else {
			failed = append(failed, b)
		}
	}
	return failed
}

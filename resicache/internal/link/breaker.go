package link

import "errors"

// breakerFailures is how many batches in a row must fail to open a breaker.
const breakerFailures = 3

func (s *shard) breakerOpen() bool { return s.failures.Load() >= breakerFailures }

// refusesReads reports whether reads go to the origin without trying this primary.
//
// A starved process lets them try. Otherwise the breaker opens, the callers load,
// their loads take all the CPU, no probe gets its turn, and the breaker stays open
// for good. Callers that wait for Redis free the CPU, and their replies close it.
func (s *shard) refusesReads() bool { return s.breakerOpen() && !s.link.starved() }

// noteResult moves the breaker by the result of one batch.
func (s *shard) noteResult(err error) {
	switch {
	case err == nil:
		s.noteSuccess()
	case !errors.Is(err, errRefused):
		s.noteFailure(err)
	}
}

func (s *shard) noteSuccess() {
	s.silenceReported.Store(false)
	if s.failures.Load() == 0 {
		return
	}
	failures := s.failures.Swap(0)
	if failures >= breakerFailures {
		s.link.Breaker(nil)
	}
}

func (s *shard) noteFailure(err error) {
	s.lastErr.Store(&err)
	failures := s.failures.Add(1)
	if failures == breakerFailures {
		s.link.Breaker(err)
	}
	if s.link.cluster != nil { // go-redis may go on asking a dead primary for a minute
		s.link.cluster.ReloadState(s.link.ctx)
	}
}

//go:build !race

package postgres_test

import (
	"database/sql"
	"slices"
	"time"
)

// replicaWatch asks the servers themselves how far the replica is behind, and which queries it has run.
type replicaWatch struct {
	*run
	replica *sql.DB

	unreplayed []position // oldest first
	lagged     bool       // at the last look
	loads      [3]int     // of rows, slugs and pages, by the last look
}

// position is how much log the primary had written at a time.
type position struct {
	bytes int64
	at    time.Time
}

// newReplicaWatch returns a function that takes one look.
func (r *run) newReplicaWatch() func() {
	_, err := r.primary.Psql(r.Context(), "postgres", "CREATE EXTENSION IF NOT EXISTS pg_stat_statements")
	r.must(err)
	w := &replicaWatch{run: r, replica: r.connect(r.replica.URL("postgres"))}
	return func() {
		if err := w.look(); err != nil {
			r.Error(err)
		}
	}
}

func (w *replicaWatch) look() error {
	var written, replayed int64
	if err := w.other.QueryRow(`SELECT pg_current_wal_flush_lsn() - '0/0'`).Scan(&written); err != nil {
		return err
	}
	now := time.Now()
	var loads [3]int
	err := w.replica.QueryRow(`
		SELECT pg_last_wal_replay_lsn() - '0/0',
			coalesce(sum(calls) FILTER (WHERE query LIKE '%FROM shops WHERE id =%'), 0),
			coalesce(sum(calls) FILTER (WHERE query LIKE '%FROM shops WHERE slug =%'), 0),
			coalesce(sum(calls) FILTER (WHERE query LIKE '%FROM shops WHERE type_id =%'), 0)
		FROM pg_stat_statements JOIN pg_database ON pg_database.oid = dbid WHERE datname = $1`, w.database).
		Scan(&replayed, &loads[0], &loads[1], &loads[2])
	if err != nil {
		return err
	}
	w.unreplayed = append(w.unreplayed, position{written, now})
	w.unreplayed = slices.DeleteFunc(w.unreplayed, func(p position) bool { return p.bytes <= replayed })
	var lag time.Duration
	if len(w.unreplayed) > 0 {
		lag = now.Sub(w.unreplayed[0].at)
	}
	w.worstLag = max(w.worstLag, lag)

	lags := lag >= replicaDelay/2
	if lags && w.lagged {
		for i, event := range []string{rowOnReplica, slugOnReplica, pageOnReplica} {
			w.tally.add(event, loads[i]-w.loads[i])
		}
	}
	w.lagged, w.loads = lags, loads
	return nil
}

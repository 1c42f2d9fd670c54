package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

const sceneLimit = time.Minute

// result is what one scene measured.
type result struct {
	counts
	queries, peak int
	medianRead    time.Duration
}

// Play plays every story, and prints each row of the table as it is measured.
func (w *World) Play(ctx context.Context, out io.Writer) error {
	const row = "  %-27s %8v %8v %8v %6v %7v %7v %8v\n"
	began := time.Now()
	fmt.Fprintf(out, "%d instances over HTTP, on one SQLite database and %v.\n\n", instances, w)
	fmt.Fprintf(out, row, "", "", "origin", "peak in", "stale", "read", "write", "median")
	fmt.Fprintf(out, row, "", "requests", "queries", peakWindow, "reads", "errors", "errors", "read")
	for _, story := range stories {
		fmt.Fprintf(out, "\n%s: %s (a query takes %v)\n", story.title, story.about, story.latency)
		for _, c := range story.contenders {
			r, err := w.play(ctx, story, c)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", story.title, c.name, err)
			}
			fmt.Fprintf(out, row, c.name, r.requests, r.queries, r.peak, r.stale, r.readErrors, r.writeErrors, r.medianRead.Round(time.Millisecond))
		}
	}
	_, err := fmt.Fprintf(out, `
A read is stale if it is older than an update that was answered before it began.
Without Redis, ResiCache refuses an update (503, nothing written), and the visitor
repeats it later; plain cache-aside commits it and loses the DEL. Took %.0f s.
`, time.Since(began).Seconds())
	return err
}

func (w *World) play(ctx context.Context, story story, c contender) (r result, err error) {
	ctx, cancel := context.WithTimeout(ctx, sceneLimit)
	defer cancel()
	db, err := w.newSQLite(ctx)
	if err != nil {
		return r, err
	}
	s := &scene{&fleet{contender: c, world: w, origin: &origin{DB: db, latency: story.latency}, namespace: w.newNamespace()}, newVisitors()}
	s.onClose(db.Close)
	defer func() {
		s.http.CloseIdleConnections()
		err = errors.Join(err, s.close())
	}()
	if err := db.Seed(ctx, seededShops); err != nil {
		return r, err
	}
	for range instances {
		m, err := s.start(story.ttl)
		if err != nil {
			return r, err
		}
		s.members = append(s.members, m)
	}
	if err := s.awaitRedis(ctx); err != nil {
		return r, err
	}
	if err := story.play(s, ctx); err != nil {
		return r, err
	}
	queries := s.origin.since(s.since)
	return result{s.counts, len(queries), peak(queries, peakWindow), s.medianRead()}, ctx.Err()
}

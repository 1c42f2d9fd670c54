package linearizability

import (
	"context"
	"slices"
)

// shrink cuts accesses that have no linearization down to a few that still have none.
//
// It drops only what cannot turn a good history bad: any read, then a write that no remaining read
// could have seen. So a conflict in what remains is a conflict in the whole.
func shrink(ctx context.Context, accesses []access) []access {
	accesses = prune(ctx, accesses, func(a access) bool { return !a.write })

	read := map[string]bool{}
	for _, a := range accesses {
		read[a.value] = read[a.value] || !a.write
	}
	accesses = prune(ctx, accesses, func(a access) bool { return a.write && !read[a.value] })
	if !read[Absent] {
		return accesses
	}

	groups, _ := groupsOf(accesses)
	reads := slices.DeleteFunc(slices.Clone(accesses), func(a access) bool { return a.write || a.value != Absent })
	values := slices.DeleteFunc(groups, func(g group) bool { return g.role != put && g.role != pinned })
	return prune(ctx, accesses, func(a access) bool {
		return a.write && a.value == Absent && !slices.ContainsFunc(reads, func(r access) bool { return couldSee(r, a, values) })
	})
}

// couldSee reports whether a read of absence could have seen a deletion, with no value certainly between them.
func couldSee(read, deletion access, values []group) bool {
	return deletion.from < read.to && !slices.ContainsFunc(values, func(g group) bool {
		afterDeletion := deletion.to < g.from || deletion.precedes < g.follows
		beforeRead := g.to < read.from || g.precedes < read.follows
		return afterDeletion && beforeRead
	})
}

// prune drops as many droppable accesses as it can, in ever smaller runs. It tries late ones first,
// so that the earliest conflict is the one left.
func prune(ctx context.Context, accesses []access, droppable func(access) bool) []access {
	var kept, loose []access
	for _, a := range accesses {
		if droppable(a) {
			loose = append(loose, a)
		} else {
			kept = append(kept, a)
		}
	}
	for run := len(loose); run > 0; run = min(run/2, len(loose)) {
		for end := len(loose); end > 0 && ctx.Err() == nil; end -= run {
			start := max(0, end-run)
			if _, ok := propose(slices.Concat(kept, loose[:start], loose[end:])); !ok {
				loose = slices.Delete(loose, start, end)
			}
		}
	}
	return append(kept, loose...)
}

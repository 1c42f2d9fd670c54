package server

import (
	"context"
	"errors"
	"strconv"
)

func (d *Deployment) eachPrimary(f func(*Node) error) error {
	var errs []error
	for _, n := range d.Primaries() {
		errs = append(errs, f(n))
	}
	return errors.Join(errs...)
}

// FlushAll deletes every key on every primary.
func (d *Deployment) FlushAll(ctx context.Context) error {
	return d.eachPrimary(func(n *Node) error { return n.admin.FlushAll(ctx).Err() })
}

// FlushScripts empties the script cache of every primary.
func (d *Deployment) FlushScripts(ctx context.Context) error {
	return d.eachPrimary(func(n *Node) error { return n.admin.ScriptFlush(ctx).Err() })
}

// LimitMemory sets maxmemory and its policy on every primary. A limit of 1 makes a server full at once,
// and 0 lifts the limit.
func (d *Deployment) LimitMemory(ctx context.Context, bytes int64, policy string) error {
	return d.eachPrimary(func(n *Node) error {
		if n.fake() {
			return ErrUnsupported
		}
		if err := n.admin.ConfigSet(ctx, "maxmemory-policy", policy).Err(); err != nil {
			return err
		}
		return n.admin.ConfigSet(ctx, "maxmemory", strconv.FormatInt(bytes, 10)).Err()
	})
}

// Stat sums a numeric field of INFO, such as evicted_keys or used_memory, over the primaries.
func (d *Deployment) Stat(ctx context.Context, field string) (sum int64, err error) {
	err = d.eachPrimary(func(n *Node) error {
		info, err := n.admin.InfoMap(ctx).Result()
		for _, section := range info {
			if text, ok := section[field]; ok {
				value, err := strconv.ParseInt(text, 10, 64)
				sum += value
				return err
			}
		}
		return errors.Join(errors.New("server: INFO has no field "+field), err)
	})
	return sum, err
}

package demo

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/resicache/resicache-go/examples/shop"
)

const (
	crowd       = 256
	absentIDs   = 1000
	races       = 10
	outageShops = 8
	massShops   = 200
	massTTL     = 2 * time.Second
	massJitter  = 0.5
	listedType  = 2 // shop 1 is the first of its list
	listPages   = seededShops/3/shop.PageSize + 1
	peakWindow  = 100 * time.Millisecond
)

var (
	plainAside = contender{name: "plain"}
	mutex      = contender{name: "ResiCache", strategy: shop.Mutex}
	logical    = contender{name: "ResiCache, logical expiry", strategy: shop.Logical}
)

type story struct {
	title, about string
	latency, ttl time.Duration // of the origin, and of the instances' entries
	contenders   []contender
	play         func(*scene, context.Context) error
}

var stories = []story{
	{
		title: "Stampede", about: fmt.Sprintf("a hot shop expires, and %d visitors ask for it at once", crowd),
		latency: 200 * time.Millisecond, contenders: []contender{plainAside, mutex, logical}, play: (*scene).stampede,
	},
	{
		title: "Absent ids", about: fmt.Sprintf("requests for %d different shops that do not exist", absentIDs),
		latency: 10 * time.Millisecond, contenders: []contender{plainAside, mutex}, play: (*scene).askForAbsent,
	},
	{
		title: "Slow read", about: fmt.Sprintf("%d times, an update lands between a read's query and its answer", races),
		latency: 10 * time.Millisecond, contenders: []contender{plainAside, mutex, logical}, play: (*scene).race,
	},
	{
		title: "Redis goes away", about: fmt.Sprintf("%d shops are read and updated meanwhile, and read when it is back", outageShops),
		latency: 200 * time.Millisecond, contenders: []contender{plainAside, mutex}, play: (*scene).outage,
	},
	{
		title: "Mass expiry", about: fmt.Sprintf("%d shops are cached together for %v, and read until each has expired", massShops, massTTL),
		latency: 10 * time.Millisecond, ttl: massTTL, play: (*scene).massExpiry,
		contenders: []contender{
			{name: "plain, no jitter"},
			{name: fmt.Sprint("plain, jitter ", massJitter), jitter: massJitter},
			{name: "ResiCache, no jitter", strategy: shop.Mutex},
			{name: fmt.Sprint("ResiCache, jitter ", massJitter), strategy: shop.Mutex, jitter: massJitter},
		},
	},
	{
		title: "Lists", about: fmt.Sprintf("a shop leaves a list of %d pages while one is loading, and all are read", listPages),
		latency: 10 * time.Millisecond, play: (*scene).shiftList,
		contenders: []contender{{name: "plain, pages left to expire"}, {name: "plain, SCAN and DEL", sweeps: true}, mutex},
	},
}

// scene is one story against one contender.
type scene struct {
	*fleet
	*visitors
}

// together runs n visits, up to a crowd at a time, each on the next instance.
func (s *scene) together(n int, visit func(m member, i int64)) {
	var all sync.WaitGroup
	for first := range min(n, crowd) {
		all.Go(func() {
			for i := first; i < n; i += crowd {
				visit(s.members[i%len(s.members)], int64(i))
			}
		})
	}
	all.Wait()
}

func (s *scene) stampede(ctx context.Context) error {
	const hot, brief = 1, 50 * time.Millisecond
	// An instance with a short TTL caches the shop, so that it expires once and not again.
	early, err := s.start(brief)
	if err != nil {
		return err
	}
	s.read(ctx, early, hot)
	s.together(crowd, func(m member, _ int64) { s.read(ctx, m, hot+1) }) // opens the connections
	sleep(ctx, brief)
	s.measure()
	s.together(crowd, func(m member, _ int64) { s.read(ctx, m, hot) })
	// With logical expiry the visitors may be gone before the reload, which must count too.
	return await(ctx, "the reload", func() bool { return len(s.origin.since(s.since)) > 0 })
}

func (s *scene) askForAbsent(ctx context.Context) error {
	if first := s.members[0].instance; first != nil {
		if err := first.Shops.RebuildBloom(ctx); err != nil {
			return err
		}
	}
	s.measure()
	s.together(absentIDs, func(m member, i int64) { s.read(ctx, m, seededShops+1+i) })
	return nil
}

func (s *scene) race(ctx context.Context) error {
	s.measure()
	for id := int64(1); id <= races; id++ {
		if err := s.updateDuring(ctx, id, func() { s.read(ctx, s.members[0], id) }); err != nil {
			return err
		}
		s.together(instances, func(m member, _ int64) { s.read(ctx, m, id) })
	}
	return nil
}

// updateDuring updates a shop between the query that read causes and its answer.
func (s *scene) updateDuring(ctx context.Context, id int64, read func()) error {
	updated := make(chan bool, 1)
	s.origin.duringNextQuery(func() { updated <- s.update(ctx, s.members[1], id) })
	read()
	if len(updated) == 0 || !<-updated {
		return errors.Join(errors.New("no update landed during the read"), ctx.Err())
	}
	return nil
}

func (s *scene) shiftList(ctx context.Context) error {
	read := func(m member, number int) {
		s.readPage(ctx, m, shop.PageKey{TypeID: listedType, Number: number}, s.origin.DB)
	}
	for number := 2; number <= listPages; number++ {
		read(s.members[0], number)
	}
	s.measure()
	if err := s.updateDuring(ctx, 1, func() { read(s.members[0], 1) }); err != nil {
		return err
	}
	for _, m := range s.members {
		for number := 1; number <= listPages; number++ {
			read(m, number)
		}
	}
	return nil
}

func (s *scene) outage(ctx context.Context) error {
	readAll := func(n int) { s.together(n, func(m member, i int64) { s.read(ctx, m, 1+i/instances%outageShops) }) }
	readAll(instances * outageShops)
	s.measure()
	s.wire.cut()
	readAll(crowd)
	var written [outageShops]bool
	s.together(outageShops, func(m member, i int64) { written[i] = s.update(ctx, m, 1+i) })
	s.wire.mend()
	if err := s.awaitRedis(ctx); err != nil {
		return err
	}
	s.together(outageShops, func(m member, i int64) {
		if !written[i] {
			s.update(ctx, m, 1+i) // as its 503 asked
		}
	})
	readAll(instances * outageShops)
	return nil
}

func (s *scene) massExpiry(ctx context.Context) error {
	sweep := func() { s.together(massShops, func(m member, i int64) { s.read(ctx, m, 1+i) }) }
	soonest := time.Now().Add(time.Duration((1 - massJitter) * float64(massTTL)))
	sweep()
	s.measure()
	sleep(ctx, time.Until(soonest))
	tick := time.NewTicker(peakWindow)
	defer tick.Stop()
	return await(ctx, "every shop to expire", func() bool {
		<-tick.C
		sweep()
		reloaded := map[int64]bool{}
		for _, q := range s.origin.since(s.since) {
			reloaded[q.id] = true
		}
		return len(reloaded) == massShops
	})
}

package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/resicache/resicache-go/examples/shop"
)

// visitors send the requests, and judge each answer from the outside.
type visitors struct {
	http *http.Client

	mu           sync.Mutex
	acknowledged map[int64]int64 // the newest version that an update of each shop returned
	since        time.Time
	readTimes    []time.Duration
	counts
}

type counts struct{ requests, stale, readErrors, writeErrors int }

func newVisitors() *visitors {
	return &visitors{
		http:         &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: crowd}},
		acknowledged: map[int64]int64{},
	}
}

// measure starts the figures: what came before only set the scene.
func (v *visitors) measure() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.since, v.readTimes, v.counts = time.Now(), nil, counts{}
}

// read is stale if it gets a version older than one acknowledged before it began.
func (v *visitors) read(ctx context.Context, from member, id int64) {
	v.mu.Lock()
	least, began := v.acknowledged[id], time.Now()
	v.mu.Unlock()
	got, status := v.send[shop.Shop](ctx, http.MethodGet, fmt.Sprint(from.url, "/shops/", id), nil)
	took := time.Since(began)

	v.mu.Lock()
	defer v.mu.Unlock()
	v.requests++
	v.readTimes = append(v.readTimes, took)
	switch exists := id <= seededShops; {
	case exists && (status != http.StatusOK || got.ID != id), !exists && status != http.StatusNotFound:
		v.readErrors++
	case got.Version < least:
		v.stale++
	}
}

// readPage is stale if it gets neither what the database held before the read, nor what it holds after.
func (v *visitors) readPage(ctx context.Context, from member, key shop.PageKey, db *shop.DB) {
	before, errBefore := db.Page(ctx, key)
	began := time.Now()
	got, status := v.send[shop.Page](ctx, http.MethodGet, fmt.Sprintf("%s/shop-types/%d/shops?page=%d", from.url, key.TypeID, key.Number), nil)
	took := time.Since(began)
	after, errAfter := db.Page(ctx, key)

	v.mu.Lock()
	defer v.mu.Unlock()
	v.requests++
	v.readTimes = append(v.readTimes, took)
	switch {
	case status != http.StatusOK || errBefore != nil || errAfter != nil:
		v.readErrors++
	case !slices.Equal(got.Shops, before.Shops) && !slices.Equal(got.Shops, after.Shops):
		v.stale++
	}
}

// update gives a shop a new name, and type 1.
func (v *visitors) update(ctx context.Context, through member, id int64) (ok bool) {
	body, _ := json.Marshal(shop.ShopFields{Slug: fmt.Sprint("shop-", id), Name: "Under new management", Address: "1 New Street", TypeID: 1})
	got, status := v.send[shop.Shop](ctx, http.MethodPut, fmt.Sprint(through.url, "/shops/", id), body)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.requests++
	if ok = status == http.StatusOK; ok {
		v.acknowledged[id] = max(v.acknowledged[id], got.Version)
	} else {
		v.writeErrors++
	}
	return ok
}

// send's status is 0 if no well-formed answer came.
func (v *visitors) send[Answer any](ctx context.Context, method, url string, body []byte) (got Answer, status int) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return got, 0
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := v.http.Do(request)
	if err != nil {
		return got, 0
	}
	defer response.Body.Close()
	if json.NewDecoder(response.Body).Decode(&got) != nil {
		return got, 0
	}
	return got, response.StatusCode
}

func (v *visitors) medianRead() time.Duration {
	if len(v.readTimes) == 0 {
		return 0
	}
	slices.Sort(v.readTimes)
	return v.readTimes[len(v.readTimes)/2]
}

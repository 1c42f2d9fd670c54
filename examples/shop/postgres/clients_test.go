//go:build !race

package postgres_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/linearizability"
)

// The checker knows registers. A tracked shop is five of them: its row, each of
// its two slugs, and its place in the list of each of its two types. A write
// gives the shop a new name, one of the slugs and one of the types, so it sets
// three registers to that name and two to absent, whatever they held before.
//
// Shops come in groups that share their two types. Every list begins with a full
// page of shops that never change, so the tracked ones are on its second page.
const (
	groupSize = 2
	// Groups below commitGroups are written only by the service, and must keep P2.
	// The others are written by psql too, and must keep P1.
	commitGroups = 12
	groups       = commitGroups + 2

	firstTracked = 10_000 // of shop ids
	firstCreated = 20_000
	firstType    = 10 // of the groups' type ids
	createdType  = 1
	missingType  = 999
	takenSlug    = "filler-10-1"

	psqlClient = 3 // after the instances
)

// tracked is a shop, by its number from 0.
type tracked int

// writtenInOutages is left to the fault that takes Redis down.
const writtenInOutages tracked = groups*groupSize - 1

func (s tracked) id() int64              { return firstTracked + int64(s) }
func (s tracked) group() int             { return int(s) / groupSize }
func (s tracked) slug(which int) string  { return fmt.Sprint("tracked-", s, "-", which) }
func (s tracked) typeID(which int) int64 { return int64(firstType + 2*s.group() + which) }

func rowKey(id int64) string          { return fmt.Sprint("row ", id) }
func slugKey(slug string) string      { return "slug " + slug }
func listKey(typeID, id int64) string { return fmt.Sprint("list ", typeID, ", shop ", id) }

func (r *run) historyOf(s tracked) *linearizability.Recorder {
	if s.group() < commitGroups {
		return r.histories[linearizability.Linearizable]
	}
	return r.histories[linearizability.Fresh]
}

func (r *run) seed() {
	statements := fmt.Sprintf(`
		INSERT INTO types SELECT id, 'Type', 0 FROM generate_series(%d, %d) id;
		INSERT INTO shops (slug, name, address, type_id)
			SELECT 'filler-' || types.id || '-' || n, 'Filler', 'Here', types.id FROM types, generate_series(1, %d) n;
		ALTER TABLE shops ALTER id RESTART %d;`, firstType, firstType+2*groups-1, shop.PageSize, firstCreated)
	for s := range tracked(groups * groupSize) {
		fields := r.newFields(s)
		statements += upsert(s, fields)
		write := r.beginWrite(psqlClient, s, fields)
		write.committed()
		write.end(linearizability.OK)
	}
	r.must(r.psql(statements + "DELETE FROM outbox"))
}

func (r *run) startClients() {
	const hot = 0 // the first group, whose writes overlap
	for range 2 {
		r.repeat(2*time.Millisecond, func() { r.read(hot + rand.N[tracked](groupSize)) })
		r.repeat(2*time.Millisecond, func() { r.read(rand.N[tracked](groups * groupSize)) })
		r.repeat(4*time.Millisecond, func() { r.read(commitGroups*groupSize + rand.N[tracked]((groups-commitGroups)*groupSize)) })
	}
	for range 3 {
		r.repeat(80*time.Millisecond, func() { r.put(hot + rand.N[tracked](groupSize)) })
	}
	r.repeat(250*time.Millisecond, func() { r.put(rand.N[tracked](commitGroups * groupSize)) })
	r.repeat(250*time.Millisecond, r.create)
	// One writer each, so that psql's commits can be stamped in their order.
	for s := tracked(commitGroups * groupSize); s < writtenInOutages; s++ {
		r.repeat(300*time.Millisecond, func() {
			if rand.N(4) == 0 {
				r.put(s)
			} else {
				r.anyPsqlWrite(s)
			}
		})
	}
}

func (r *run) read(s tracked) {
	switch which := rand.N(2); rand.N(7) {
	case 0, 1:
		r.readShop(r.historyOf(s), rowKey(s.id()), fmt.Sprint("/shops/", s.id()))
	case 2, 3:
		r.readShop(r.historyOf(s), slugKey(s.slug(which)), "/shops/by-slug/"+s.slug(which))
	case 4, 5:
		r.readList(s, s.typeID(which))
	default: // another page under the same tag
		_, from := r.anyMember()
		send(from, fmt.Sprintf("GET /shop-types/%d/shops", s.typeID(which)), "")
	}
}

func (r *run) readShop(history *linearizability.Recorder, key, path string) {
	client, from := r.anyMember()
	read := history.Begin(client, linearizability.Read, key, "")
	var got shop.Shop
	switch r.get(from, path, &got) {
	case http.StatusOK:
		read.Got(got.Name)
	case http.StatusNotFound:
		read.Got(linearizability.Absent)
	default:
		read.End(linearizability.Failed)
	}
}

// readList counts as a read of every shop in s's group.
func (r *run) readList(s tracked, typeID int64) {
	client, from := r.anyMember()
	reads := map[int64]linearizability.Pending{}
	for i := range groupSize {
		id := tracked(s.group()*groupSize + i).id()
		reads[id] = r.historyOf(s).Begin(client, linearizability.Read, listKey(typeID, id), "")
	}
	var page shop.Page
	status := r.get(from, fmt.Sprintf("/shop-types/%d/shops?page=2", typeID), &page)
	for id, read := range reads {
		switch at := slices.IndexFunc(page.Shops, func(listed shop.Shop) bool { return listed.ID == id }); {
		case status != http.StatusOK:
			read.End(linearizability.Failed)
		case at < 0:
			read.Got(linearizability.Absent)
		default:
			read.Got(page.Shops[at].Name)
		}
	}
}

func (r *run) get(from http.Handler, path string, into any) (status int) {
	response := send(from, "GET "+path, "")
	if err := json.Unmarshal(response.Body.Bytes(), into); err != nil {
		r.Errorf("GET %s: %v", path, err)
	}
	if response.Code >= http.StatusInternalServerError {
		r.tally.add(failedRead, 1)
	}
	return response.Code
}

func (r *run) newFields(s tracked) shop.ShopFields {
	return shop.ShopFields{Slug: s.slug(rand.N(2)), Name: fmt.Sprint("Name ", r.names.Add(1)), Address: "Here", TypeID: s.typeID(rand.N(2))}
}

// write is one write's operation on each register.
type write []linearizability.Pending

// beginWrite records a deletion if fields is zero.
func (r *run) beginWrite(client int, s tracked, fields shop.ShopFields) (w write) {
	set := func(key string, present bool) {
		value := linearizability.Absent
		if present {
			value = fields.Name
		}
		w = append(w, r.historyOf(s).Begin(client, linearizability.Update, key, value))
	}
	set(rowKey(s.id()), true)
	for which := range 2 {
		set(slugKey(s.slug(which)), fields.Slug == s.slug(which))
		set(listKey(s.typeID(which), s.id()), fields.TypeID == s.typeID(which))
	}
	return w
}

func (w write) committed() {
	for _, op := range w {
		op.Committed()
	}
}

func (w write) end(outcome linearizability.Outcome) {
	for _, op := range w {
		op.End(outcome)
	}
}

// put updates a shop through the service. One time in five the database refuses.
func (r *run) put(s tracked) {
	fields := r.newFields(s)
	switch rand.N(10) {
	case 0:
		fields.Slug = takenSlug
	case 1:
		fields.TypeID = missingType
	}
	client, through := r.anyMember()
	body, _ := json.Marshal(fields)
	w := r.beginWrite(client, s, fields)
	r.endRequest(w, send(through, fmt.Sprint("PUT /shops/", s.id()), string(body)).Code)
}

// create adds a shop whose slug is cached as absent, and reads it back.
func (r *run) create() {
	history := r.histories[linearizability.Linearizable]
	slug := fmt.Sprint("created-", r.names.Add(1))
	r.readShop(history, slugKey(slug), "/shops/by-slug/"+slug)
	client, through := r.anyMember()
	body, _ := json.Marshal(shop.ShopFields{Slug: slug, Name: slug, Address: "Here", TypeID: createdType})
	w := write{history.Begin(client, linearizability.Update, slugKey(slug), slug)}
	response := send(through, "POST /shops", string(body))
	r.endRequest(w, response.Code)
	r.readShop(history, slugKey(slug), "/shops/by-slug/"+slug)

	var made shop.Shop
	if json.Unmarshal(response.Body.Bytes(), &made) == nil && made.ID != 0 {
		r.tally.add(created, 1)
		// Only now is the id known. Nobody has read it yet, so the late stamps excuse nothing.
		history.Begin(client, linearizability.Update, rowKey(made.ID), slug).End(linearizability.OK)
		r.readShop(history, rowKey(made.ID), fmt.Sprint("/shops/", made.ID))
	}
}

func (r *run) endRequest(w write, status int) {
	event, outcome := inDoubt, linearizability.Unknown
	switch status {
	case http.StatusOK, http.StatusCreated:
		event, outcome = committed, linearizability.OK
	case http.StatusAccepted: // its marks stand, so it must show all the same
		event, outcome = notInvalidated, linearizability.OK
	case http.StatusServiceUnavailable:
		event, outcome = notRun, linearizability.Failed
	case http.StatusConflict, http.StatusNotFound: // psql deletes shops
		event, outcome = refusedEarly, linearizability.Failed
	case http.StatusUnprocessableEntity:
		event, outcome = refusedLate, linearizability.Failed
	}
	w.end(outcome) // with no commit stamp, since replies may come in another order than commits
	r.tally.add(event, 1)
}

func upsert(s tracked, f shop.ShopFields) string {
	return fmt.Sprintf(`INSERT INTO shops (id, slug, name, address, type_id) VALUES (%d, '%s', '%s', 'Here', %d)
		ON CONFLICT (id) DO UPDATE SET slug = excluded.slug, name = excluded.name, type_id = excluded.type_id;`, s.id(), f.Slug, f.Name, f.TypeID)
}

func (r *run) anyPsqlWrite(s tracked) {
	switch fields := r.newFields(s); rand.N(5) {
	case 0:
		w := r.beginWrite(psqlClient, s, fields)
		if err := r.psql("BEGIN; " + upsert(s, fields) + " ROLLBACK"); err != nil {
			r.Error(err)
		}
		w.end(linearizability.Failed)
		r.tally.add(psqlRolledBack, 1)
	case 1:
		r.endOnceDrained(s, r.commitByPsql(s, shop.ShopFields{}, fmt.Sprint("DELETE FROM shops WHERE id = ", s.id())))
	default:
		r.endOnceDrained(s, r.commitByPsql(s, fields, upsert(s, fields)))
	}
}

func (r *run) commitByPsql(s tracked, fields shop.ShopFields, statement string) write {
	w := r.beginWrite(psqlClient, s, fields)
	if err := r.psql(statement); err != nil {
		r.Error(err)
	}
	w.committed()
	r.tally.add(psqlCommitted, 1)
	return w
}

// endOnceDrained ends a write when its rows have left the outbox, which is when P1 begins for it.
func (r *run) endOnceDrained(s tracked, w write) {
	if r.dropsOutbox {
		if _, err := r.other.Exec(`DELETE FROM outbox WHERE shop_id = $1`, s.id()); err != nil {
			r.Error(err)
		}
	}
	if eventually(func() bool { return r.Context().Err() != nil || !r.inOutbox(s) }) {
		w.end(linearizability.OK)
	} else {
		r.Error("a write stayed in the outbox for a minute")
	}
}

func (r *run) inOutbox(s tracked) (found bool) {
	if err := r.other.QueryRow(`SELECT EXISTS (SELECT FROM outbox WHERE shop_id = $1)`, s.id()).Scan(&found); err != nil {
		r.Error(err)
	}
	return found
}

// Package shop is an HTTP service for shops and their types, on SQLite or PostgreSQL behind ResiCache.
//
// Read instance.go for how the caches are set up, service.go for the reads, and
// write.go for the transactions.
package shop

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on what a client may store.
const (
	MaxBodyBytes = 16 << 10
	MaxTextRunes = 200
	MaxSlugBytes = 64
	MaxTypes     = 1000
)

// A list has PageSize shops on a page, and can be read up to page MaxPage.
const (
	PageSize = 20
	MaxPage  = 10_000
)

// Shop is one shop. Each update through the service raises its Version.
type Shop struct {
	ID      int64 `json:"id"`
	Version int64 `json:"version"`
	ShopFields
}

// ShopFields is the part of a Shop that a client writes.
type ShopFields struct { //nolint:revive // Fields alone would not say whose.
	Slug    string `json:"slug"` // no two shops have the same
	Name    string `json:"name"`
	Address string `json:"address"`
	TypeID  int64  `json:"type_id"`
}

// PageKey names a page of the shops of one type. The first page is number 1.
type PageKey struct {
	TypeID int64
	Number int
}

// Page is a part of a list of shops, which is ordered by ID.
type Page struct {
	Shops []Shop `json:"shops"`
	More  bool   `json:"more"`
}

// Type is a kind of shop. Types are listed by Position, then by ID.
type Type struct {
	ID int64 `json:"id"`
	TypeFields
}

// TypeFields is the part of a Type that a client writes.
type TypeFields struct {
	Name     string `json:"name"`
	Position int32  `json:"position"`
}

// Origin is the source of truth. [DB] is one; wrap it to count or delay queries.
type Origin interface {
	Ping(ctx context.Context) error
	Shop(ctx context.Context, id int64) (Shop, error)
	ShopBySlug(ctx context.Context, slug string) (Shop, error)
	Page(ctx context.Context, key PageKey) (Page, error)
	Types(ctx context.Context) ([]Type, error)
	ShopIDs(ctx context.Context) iter.Seq2[int64, error]
	Begin(ctx context.Context) (Tx, error)
}

var (
	errNoShop = refuse(http.StatusNotFound, "no such shop")
	errNoType = refuse(http.StatusNotFound, "no such shop type")
)

// refusal is the client's mistake. Nothing was written.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func (f ShopFields) validate() error {
	if f.TypeID <= 0 {
		return refuse(http.StatusUnprocessableEntity, "type_id is required, and must be positive")
	}
	if err := checkText("name", f.Name); err != nil {
		return err
	}
	if err := checkText("address", f.Address); err != nil {
		return err
	}
	return checkSlug(f.Slug, http.StatusUnprocessableEntity)
}

var slugPattern = regexp.MustCompile(`^[a-z0-9-]+$`)

func checkSlug(slug string, status int) error {
	if len(slug) > MaxSlugBytes || !slugPattern.MatchString(slug) {
		return refuse(status, "the slug must be 1 to %d of a-z, 0-9 and '-'", MaxSlugBytes)
	}
	return nil
}

func (f TypeFields) validate() error { return checkText("name", f.Name) }

func checkText(field, text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return refuse(http.StatusUnprocessableEntity, "%s is required", field)
	case utf8.RuneCountInString(text) > MaxTextRunes:
		return refuse(http.StatusUnprocessableEntity, "%s is over %d characters", field, MaxTextRunes)
	case strings.ContainsFunc(text, unicode.IsControl):
		return refuse(http.StatusUnprocessableEntity, "%s has a control character", field)
	}
	return nil
}

// Package shop is an HTTP service for shops and their types, on SQLite behind ResiCache.
//
// Read instance.go for how the caches are set up, service.go for how they are
// used, and db.go for the transactions.
package shop

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on what a client may store.
const (
	MaxBodyBytes = 16 << 10
	MaxTextRunes = 200
	MaxTypes     = 1000
)

// Shop is one shop. Each update raises its Version.
type Shop struct {
	ID      int64 `json:"id"`
	Version int64 `json:"version"`
	ShopFields
}

// ShopFields is the part of a Shop that a client writes.
type ShopFields struct { //nolint:revive // Fields alone would not say whose.
	Name    string `json:"name"`
	Address string `json:"address"`
	TypeID  int64  `json:"type_id"`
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
// Each write has committed when it returns nil.
type Origin interface {
	Ping(ctx context.Context) error
	Shop(ctx context.Context, id int64) (Shop, error)
	ShopIDs(ctx context.Context) iter.Seq2[int64, error]
	ReserveShopID(ctx context.Context) (int64, error)
	InsertShop(ctx context.Context, id int64, fields ShopFields) (Shop, error)
	UpdateShop(ctx context.Context, id int64, fields ShopFields) (Shop, error)
	Types(ctx context.Context) ([]Type, error)
	InsertType(ctx context.Context, fields TypeFields) (Type, error)
	UpdateType(ctx context.Context, id int64, fields TypeFields) (Type, error)
}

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
	return checkText("address", f.Address)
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

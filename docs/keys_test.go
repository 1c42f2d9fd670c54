package docs_test

import (
	"time"

	"github.com/resicache/resicache-go/resicache"
)

// The snippets about keys, which only have to compile.
var _ = []any{pageKey{}, byInstant}

type pageKey struct {
	Org string `resicache:"Tenant"` // its name in earlier releases
	ID  int64
}

func byInstant() resicache.Options[time.Time, string] {
	options := resicache.Options[time.Time, string]{
		Name: "report",
		Key:  func(k time.Time) string { return k.UTC().Format(time.RFC3339Nano) },
	}
	return options
}

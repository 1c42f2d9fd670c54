package sim

import "strings"

// The names of the caches that instances may have.
const (
	Rows  = "c"
	Pages = "p"
)

// What the Redis key of each kind of entry starts with.
const (
	Prefix     = "rc:" + Rows + ":"
	PagePrefix = "rc:" + Pages + ":"
	TagPrefix  = "rc:#tag:"
	SlotPrefix = "rc:#slot:"
)

// NameOf returns a Redis key without its prefix. It reports false for one that holds no entry, such as a filter's.
func NameOf(id string) (string, bool) {
	for _, prefix := range [...]string{Prefix, PagePrefix, TagPrefix, SlotPrefix} {
		if name, ok := strings.CutPrefix(id, prefix); ok {
			return name, true
		}
	}
	return "", false
}

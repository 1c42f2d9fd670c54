// Package model is the cache's promise as a small pure program: given the
// commits and calls so far, it says which answers a read may give.
//
// Package machine drives the real cache against it with random schedules and
// faults. Package system does so with a whole deployment. Package replay drives the real cache through the behaviours of the
// TLA+ specs.
package model

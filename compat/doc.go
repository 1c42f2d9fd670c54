// Package compat holds the test that runs each release beside today's code on
// one Redis, as a rolling deploy does. releases_test.go lists the releases.
package compat

//go:build !linux

package proc

import "time"

// Occupy keeps other goroutines off one of this process's cores, by computing.
func Occupy(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		continue
	}
}

package main

import (
	"strings"
	"testing"
)

func TestPatchesFitThisReleaseOfGo(t *testing.T) {
	if _, err := patched(patches); err != nil {
		t.Fatal(err)
	}
}

func TestAPatchThatDoesNotFitIsRefused(t *testing.T) {
	for _, old := range []string{"no such text", "func "} {
		if _, err := patched([]patch{{"runtime/select.go", old, ""}}); err == nil || !strings.Contains(err.Error(), "runtime/select.go") {
			t.Errorf("replacing %q gave the error %v", old, err)
		}
	}
}

package subject_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/subject"
	"github.com/resicache/resicache-go/resicache"
)

func TestMain(m *testing.M) {
	logging.Disable()
	// go-redis's redialling outlives Close by up to a second.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

// A sample that also runs on miniredis. The whole suite is `make chaos`.
func TestSampleOfScenarios(t *testing.T) {
	chaos.Test(t, subject.New("mine", "", resicache.StoreOptions{Timeout: 2 * time.Second}, subject.Options{NotFoundTTL: time.Minute}), chaos.Options{
		Scenarios: []string{"killed-*", "panicking-loader", "overtaken-*", "late-*", "stampede", "flushall", "new-rows", "close-during-load"},
		Duration:  300 * time.Millisecond,
	})
}

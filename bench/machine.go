package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/speed"
)

var reported = regexp.MustCompile(`^github.com/(?:redis/)?(go-redis|rueidis|go-redis/cache|rueidis/rueidisaside)(?:/v9)?$`)

// describe notes the hardware and software. It fails without a real server.
func describe(ctx context.Context, run *speed.Run) error {
	redis, err := server.Start(ctx, server.Options{})
	if err != nil {
		return fmt.Errorf("the benchmarks need redis-server: %w", err)
	}
	defer redis.Close()
	version, err := redis.Version(ctx)
	if err != nil {
		return err
	}
	software := []string{runtime.Version(), version}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if name := reported.FindStringSubmatch(module.Path); name != nil {
				software = append(software, strings.TrimPrefix(name[1], "rueidis/")+" "+module.Version)
			}
		}
	}
	run.Software = strings.Join(software, ", ")
	run.Hardware = fmt.Sprintf("%d cores of %s, %s/%s", runtime.NumCPU(), processor(), runtime.GOOS, runtime.GOARCH)
	return nil
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); model != nil {
		return string(model[1])
	}
	return "an unnamed processor"
}

package docs_test

import (
	"context"
	"fmt"

	"github.com/resicache/resicache-go/resicache"
)

// The snippet of inspecting.md, which only has to compile.
var _ = inspecting

func inspecting(ctx context.Context, shops *resicache.Cache[int64, Shop], id int64) error {
	in, err := shops.Inspect(ctx, id)
	if err != nil {
		return err
	}
	fmt.Println(in.RedisKey, in.State, in.Hit, in.Miss, in.Tags)
	return nil
}

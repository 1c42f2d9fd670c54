package prices_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/examples/shop/prices"
)

func TestChaos(t *testing.T) {
	chaos.Test(t, chaos.Subject{Name: "prices", Start: func(ctx context.Context, env chaos.Env) (chaos.Service, error) {
		app, err := prices.Open(ctx, filepath.Join(env.Dir, "prices.db"), env.Redis)
		return chaos.Service{
			Write: func(ctx context.Context, row chaos.Row, value int) error { return app.SetPrice(ctx, row.Key, value) },
			Views: []chaos.View{
				{Name: "row", Read: func(ctx context.Context, row chaos.Row) (int, error) {
					price, err := app.Price(ctx, row.Key)
					if errors.Is(err, prices.ErrNoProduct) {
						err = chaos.ErrNotFound
					}
					return price, err
				}},
				{Name: "list", Read: func(ctx context.Context, row chaos.Row) (int, error) {
					page, err := app.List(ctx)
					if err != nil {
						return 0, err
					}
					return row.Find(page) // the row's value, wherever it is on the page
				}},
				{Name: "count", Counts: true, Read: func(ctx context.Context, row chaos.Row) (int, error) { return app.Changes(ctx, row.Key) }},
			},
			Close: app.Close,
		}, err
	}}, chaos.Options{Scenarios: []string{"racing-fill"}}) // omit Scenarios to run them all
}

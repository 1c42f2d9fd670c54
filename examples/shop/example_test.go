package shop_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/resicache/resicachetest"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	ctx := context.Background()
	server := resicachetest.Start()
	defer server.Close()
	dir, err := os.MkdirTemp("", "shop")
	check(err)
	defer os.RemoveAll(dir)

	db, err := shop.OpenDB(ctx, filepath.Join(dir, "shop.db"))
	check(err)
	defer db.Close()
	check(db.Seed(ctx, 10))
	instance, err := shop.NewInstance(server.Client(), db, shop.Config{Strategy: shop.Logical})
	check(err)
	defer instance.Close()

	response := httptest.NewRecorder()
	instance.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/shops/7", nil))
	fmt.Print(response.Body)
	// Output: {"id":7,"version":1,"slug":"shop-7","name":"Shop 7","address":"7 Market Street","type_id":2}
}

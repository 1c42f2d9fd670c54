package demo

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/resicache"
)

// Serve runs two instances with default options until ctx ends, on a loopback
// port and the next. Port 0 takes any two that are free.
func (w *World) Serve(ctx context.Context, out io.Writer, port int, strategy shop.Strategy) (err error) {
	db, namespace, err := w.newOrigin(ctx)
	if err != nil {
		return err
	}
	running := closers{db.Close}
	defer func() { err = errors.Join(err, running.close()) }()
	var urls [2]string
	for i := range urls {
		rdb := w.client(nil)
		running.onClose(rdb.Close)
		instance, err := shop.NewInstance(rdb, db, shop.Config{Strategy: strategy, Store: resicache.StoreOptions{Namespace: namespace}})
		if err != nil {
			return err
		}
		running.onClose(instance.Close)
		if urls[i], err = running.listen(port, instance); err != nil {
			return err
		}
		if port != 0 {
			port++
		}
	}
	fmt.Fprintf(out, `Two instances are serving %[3]d shops with the %[4]s strategy, on %[5]v. Ctrl-C stops them.

  curl %[1]s/shops/1
  curl %[2]s/shops/1 -X PUT --json '{"name":"Corner Cafe","address":"1 High Street","type_id":3}'
  curl %[1]s/shops/1
  curl %[1]s/shop-types
  curl %[1]s/metrics
  curl %[1]s/healthz
`, urls[0], urls[1], seededShops, strategy, w)
	<-ctx.Done()
	return nil
}

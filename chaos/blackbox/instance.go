package blackbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/internal/ports"
)

// An instance is one running copy of the service.
type instance struct {
	*config
	process *process
	addr    string
	claim   io.Closer // of the port
	client  *http.Client
}

func (c *config) startInstance(ctx context.Context, env chaos.Env) (chaos.Service, error) {
	port, claim, err := ports.Reserve()
	if err != nil {
		return chaos.Service{}, err
	}
	in := &instance{config: c, addr: ports.Addr(port), claim: claim, client: newClient()}
	if in.process, err = startProcess(c.start, c.dir, instanceVariables(env, port)); err != nil {
		return chaos.Service{}, errors.Join(err, claim.Close())
	}
	if err := in.awaitReady(ctx); err != nil {
		return chaos.Service{}, errors.Join(fmt.Errorf("%w%s", err, in.process.output()), in.close())
	}
	service := chaos.Service{Write: in.writeRow, Close: in.close, Signal: in.process.group.Signal}
	if len(c.create) > 0 {
		service.Create = in.createRow
	}
	for _, r := range c.reads {
		service.Views = append(service.Views, in.view(r))
	}
	return service, nil
}

func instanceVariables(env chaos.Env, port int) []string {
	redisURL := url.URL{Scheme: "redis", Host: env.RedisAddr}
	if env.Options.Username != "" {
		redisURL.User = url.UserPassword(env.Options.Username, env.Options.Password)
	}
	return append(scenarioVariables(env.Dir),
		"HOST=127.0.0.1", "PORT="+strconv.Itoa(port),
		"REDIS_URL="+redisURL.String(), "REDIS_ADDR="+env.RedisAddr, "REDIS_HOST="+redisURL.Hostname(), "REDIS_PORT="+redisURL.Port(),
		"REDIS_USERNAME="+env.Options.Username, "REDIS_PASSWORD="+env.Options.Password,
	)
}

// newClient has a transport of its own, which unlike the default one uses no proxy.
func newClient() *http.Client {
	return &http.Client{
		// Connections are dropped before a server would drop them, or a write could meet one as it closes.
		Transport:     &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (in *instance) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, in.startTimeout)
	defer cancel()
	var last error
	for {
		err := in.checkReady(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-in.process.Exited():
			return fmt.Errorf("`start` ended with %v, but must keep serving on $PORT", in.process.State())
		case <-ctx.Done():
			return fmt.Errorf("it was not ready on $PORT within `start_timeout`, %v (%w)", in.startTimeout, last)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (in *instance) checkReady(ctx context.Context) error {
	if in.ready != nil {
		_, err := in.exchange(ctx, *in.ready, nil)
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", in.addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (in *instance) close() error {
	in.client.CloseIdleConnections()
	return errors.Join(in.process.stop(), in.claim.Close())
}

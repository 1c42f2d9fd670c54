package blackbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resicache/resicache-go/chaos"
)

const maxAnswerBytes = 8 << 20

// valuesOf returns what the placeholders stand for. Row.ID holds those that `create` saved, as a query string.
func valuesOf(row chaos.Row) url.Values {
	values, _ := url.ParseQuery(row.ID) // createRow encoded it
	values.Set("key", row.Key)
	values.Set("number", strconv.Itoa(row.Number))
	return values
}

func (in *instance) createRow(ctx context.Context, row chaos.Row, value int) (id string, err error) {
	values := valuesOf(row)
	values.Set("value", strconv.Itoa(value))
	err = in.sendAll(ctx, in.create, values)
	values.Del("value")
	return values.Encode(), err
}

func (in *instance) writeRow(ctx context.Context, row chaos.Row, value int) error {
	values := valuesOf(row)
	values.Set("value", strconv.Itoa(value))
	return in.sendAll(ctx, in.write, values)
}

// sendAll adds what each request saves to values, for those after it.
func (in *instance) sendAll(ctx context.Context, requests []request, values url.Values) error {
	for _, r := range requests {
		got, err := in.send(ctx, r, values)
		if err != nil {
			return err
		}
		for name, field := range r.save {
			text, err := field.text(got.body)
			if err != nil {
				return fmt.Errorf("cannot save $%s: %w: %v", name, err, got)
			}
			values.Set(name, text)
		}
	}
	return nil
}

func (in *instance) view(r read) chaos.View {
	return chaos.View{Name: r.name, Counts: r.count != nil, Read: func(ctx context.Context, row chaos.Row) (n int, err error) {
		got, err := in.send(ctx, r.request, valuesOf(row))
		switch {
		case got.status == http.StatusNotFound:
			err = chaos.ErrNotFound
		case err != nil:
			return 0, err
		case r.count != nil:
			n, err = r.count.count(got.body)
		default:
			n, err = row.Find(got.body)
		}
		if err != nil {
			return 0, fmt.Errorf("%w: %v", err, got)
		}
		return n, nil
	}}
}

// An answer is what a request got.
type answer struct {
	to     string // the request, and its line in the file
	status int
	body   []byte
}

func (a answer) String() string {
	return fmt.Sprintf("%s got %d %.300q", a.to, a.status, strings.TrimSpace(string(a.body)))
}

// send is exchange for an instance that has started, and tells if it has ended since.
func (in *instance) send(ctx context.Context, r request, values url.Values) (answer, error) {
	got, err := in.exchange(ctx, r, values)
	if err != nil && got.status == 0 && ctx.Err() == nil && within(in.process.Exited(), 100*time.Millisecond) {
		err = fmt.Errorf("the instance ended with %v%s", in.process.State(), in.process.output())
	}
	return got, err
}

func (in *instance) exchange(ctx context.Context, r request, values url.Values) (answer, error) {
	out, err := r.build(ctx, in.addr, in.headers, values)
	if err != nil {
		return answer{}, err
	}
	got := answer{to: fmt.Sprintf("%s %s (line %d)", out.Method, out.URL.RequestURI(), r.line)}
	response, err := in.client.Do(out)
	if err != nil {
		return got, fmt.Errorf("%s: %w", got.to, errors.Unwrap(err)) // the outer error repeats the URL
	}
	defer response.Body.Close()
	if got.body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswerBytes)); err != nil {
		return got, fmt.Errorf("%s: reading an answer of up to %d MiB: %w", got.to, maxAnswerBytes>>20, err)
	}
	got.status = response.StatusCode
	if !r.accepts(got.status) {
		return got, errors.New(got.String())
	}
	return got, nil
}

// accepts takes 202 for a failure by default: it says that the work is not done yet.
func (r request) accepts(status int) bool {
	if len(r.statuses) > 0 {
		return slices.Contains(r.statuses, status)
	}
	return status/100 == 2 && status != http.StatusAccepted
}

package shop

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/resicache/resicache-go/resicache"
)

// NewServer returns a server with limits on what a client may hold up.
func NewServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
}

// Routes returns the reads of the HTTP API.
func (s Service) Routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /shops/{id}", answer(http.StatusOK, func(r *http.Request) (Shop, error) {
		id, err := idOf(r)
		if err != nil {
			return Shop{}, err
		}
		return s.shop(r.Context(), id)
	}))
	mux.Handle("GET /shops/by-slug/{slug}", answer(http.StatusOK, func(r *http.Request) (Shop, error) {
		slug := r.PathValue("slug")
		if err := checkSlug(slug, http.StatusBadRequest); err != nil {
			return Shop{}, err
		}
		return s.shopBySlug(r.Context(), slug)
	}))
	mux.Handle("GET /shop-types/{id}/shops", answer(http.StatusOK, func(r *http.Request) (Page, error) {
		key, err := pageOf(r)
		if err != nil {
			return Page{}, err
		}
		return s.page(r.Context(), key)
	}))
	mux.Handle("GET /shop-types", answer(http.StatusOK, func(r *http.Request) ([]Type, error) { return s.types(r.Context()) }))
	return mux
}

// routes returns the reads and the writes.
func (in *Instance) routes() *http.ServeMux {
	mux := Service{Origin: in.origin, Shops: in.Shops, Slugs: in.Slugs, Pages: in.Pages, Types: in.Types}.Routes()
	mux.Handle("POST /shops", post(in.createShop))
	mux.Handle("PUT /shops/{id}", put(in.updateShop))
	mux.Handle("POST /shop-types", post(in.createType))
	mux.Handle("PUT /shop-types/{id}", put(in.updateType))
	return mux
}

type input interface{ validate() error }

func post[In input, Out any](create func(context.Context, In) (Out, error)) http.Handler {
	return answer(http.StatusCreated, func(r *http.Request) (out Out, err error) {
		in, err := bodyOf[In](r)
		if err != nil {
			return out, err
		}
		return create(r.Context(), in)
	})
}

func put[In input, Out any](replace func(context.Context, int64, In) (Out, error)) http.Handler {
	return answer(http.StatusOK, func(r *http.Request) (out Out, err error) {
		id, err := idOf(r)
		if err != nil {
			return out, err
		}
		in, err := bodyOf[In](r)
		if err != nil {
			return out, err
		}
		return replace(r.Context(), id, in)
	})
}

// answer turns a result into a response. A write's three errors mean different things to a client.
func answer[Out any](success int, handle func(*http.Request) (Out, error)) http.Handler {
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		out, err := handle(r)
		switch refused, isRefusal := errors.AsType[*refusal](err); {
		case err == nil:
			respond(w, success, out)
		case isRefusal:
			complain(w, refused.status, refused.message)
		case errors.Is(err, resicache.ErrNotInvalidated):
			respond(w, http.StatusAccepted, out) // committed: an error would invite a second write
		case errors.Is(err, resicache.ErrNotRun):
			w.Header().Set("Retry-After", "1")
			complain(w, http.StatusServiceUnavailable, "the cache is unavailable, so nothing was written; try again")
		case errors.Is(err, resicache.ErrOverloaded), errors.Is(err, resicache.ErrLoadTimeout), errors.Is(err, resicache.ErrClosed):
			w.Header().Set("Retry-After", "1")
			complain(w, http.StatusServiceUnavailable, "the service is busy; try again")
		default:
			if r.Context().Err() == nil {
				slog.ErrorContext(r.Context(), "shop: request failed", "route", r.Pattern, "error", err)
			}
			complain(w, http.StatusInternalServerError, "the database failed")
		}
	}), MaxBodyBytes)
}

func respond[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

func complain(w http.ResponseWriter, status int, message string) {
	respond(w, status, map[string]string{"error": message})
}

func idOf(r *http.Request) (int64, error) {
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err != nil || id <= 0 {
		return 0, refuse(http.StatusBadRequest, "the id must be a positive 64-bit integer")
	}
	return id, nil
}

func pageOf(r *http.Request) (PageKey, error) {
	typeID, err := idOf(r)
	if err != nil {
		return PageKey{}, err
	}
	number, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("page"), "1"))
	if err != nil || number < 1 || number > MaxPage {
		return PageKey{}, refuse(http.StatusBadRequest, "page must be from 1 to %d", MaxPage)
	}
	return PageKey{TypeID: typeID, Number: number}, nil
}

func bodyOf[In input](r *http.Request) (in In, err error) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return in, refuse(http.StatusUnsupportedMediaType, "Content-Type must be application/json")
	}
	body, err := io.ReadAll(r.Body)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return in, refuse(http.StatusRequestEntityTooLarge, "the body is over %d bytes", MaxBodyBytes)
	}
	if err != nil || !utf8.Valid(body) {
		return in, refuse(http.StatusBadRequest, "the body is cut short, or is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&in)
	switch mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err); {
	case isMismatch && mismatch.Field != "":
		return in, refuse(http.StatusBadRequest, "%s must be of type %s", mismatch.Field, mismatch.Type)
	case isMismatch || !json.Valid(body):
		return in, refuse(http.StatusBadRequest, "the body must be one JSON object")
	case err != nil:
		return in, refuse(http.StatusBadRequest, "%s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return in, in.validate()
}

package blackbox

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// A request is an HTTP request with placeholders.
type request struct {
	line        int
	method      string
	path, query template // path starts with a slash
	headers     map[string]template
	contentType string
	body        func(url.Values) string // nil for none
	statuses    []int
	save        map[string]field // by placeholder
}

// A read is the request of one view.
type read struct {
	request
	name  string
	count *field
}

func (r request) build(ctx context.Context, addr string, common map[string]template, values url.Values) (*http.Request, error) {
	target := "http://" + addr + r.path.expand(values, url.PathEscape)
	if r.query != "" {
		target += "?" + r.query.expand(values, url.QueryEscape)
	}
	body := ""
	if r.body != nil {
		body = r.body(values)
	}
	out, err := http.NewRequestWithContext(ctx, r.method, target, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	headers := map[string]template{}
	if r.contentType != "" {
		headers["Content-Type"] = template(r.contentType)
	}
	maps.Copy(headers, common)
	maps.Copy(headers, r.headers)
	for name, value := range headers {
		out.Header.Set(name, value.expand(values, verbatim))
	}
	out.Host = out.Header.Get("Host") // only the header: the connection goes to addr
	return out, nil
}

// A template is text with placeholders, written $name or ${name}. $$ is a dollar sign.
type template string

var placeholder = regexp.MustCompile(`\$\$|\$\{[^}]*\}?|\$[A-Za-z_]\w*`)

func nameOf(placeholder string) string {
	if strings.HasSuffix(placeholder, "}") {
		return placeholder[2 : len(placeholder)-1]
	}
	return placeholder[1:]
}

// expand does not look for placeholders in what it has put in.
func (t template) expand(values url.Values, escape func(string) string) string {
	return placeholder.ReplaceAllStringFunc(string(t), func(found string) string {
		if found == "$$" {
			return "$"
		}
		return escape(values.Get(nameOf(found)))
	})
}

func verbatim(text string) string { return text }

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)

// jsonScalar makes a number of unquoted text that is one, and a string of all else.
func (t template) jsonScalar(values url.Values, quoted bool) string {
	text := t.expand(values, verbatim)
	if !quoted && jsonNumber.MatchString(text) {
		return text
	}
	return jsonString(text)
}

func jsonString(text string) string {
	encoded, _ := json.Marshal(text, jsontext.AllowInvalidUTF8(true)) // then no string can fail
	return string(encoded)
}

package blackbox

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// request takes a line such as "GET /rows/$key", or a mapping that has one. more names its other settings, which the caller reads.
func (p *parser) request(n *yaml.Node, more ...string) (request, settings) {
	s := settings{"request": n}
	if n.Kind == yaml.MappingNode {
		s = p.settings(n, "this request", append([]string{"request", "json", "form", "body", "headers", "status"}, more...)...)
	}
	if s["request"] == nil {
		p.fail(n, "`request` is missing, such as `request: PUT /rows/$key`")
		return request{}, s
	}
	r := p.requestLine(s["request"])
	r.headers = p.headers(s["headers"])
	r.contentType, r.body = p.body(s)
	for _, word := range p.words(s["status"], "`status`") {
		status, err := strconv.Atoi(word.Value)
		if err != nil || status < 200 || status > 599 {
			p.fail(word, "%q is no HTTP status from 200 to 599", word.Value)
		}
		r.statuses = append(r.statuses, status)
	}
	return r, s
}

var methods = []string{"GET", "POST", "PUT", "PATCH", "DELETE", "QUERY"}

func (p *parser) requestLine(n *yaml.Node) request {
	words := strings.Fields(p.text(n, "a request"))
	if len(words) == 1 {
		words = slices.Insert(words, 0, http.MethodGet)
	}
	if len(words) != 2 || !slices.Contains(methods, strings.ToUpper(words[0])) {
		p.fail(n, "a request is one of %s, and then a path with no spaces, such as `GET /rows/$key`", strings.Join(methods, ", "))
		return request{}
	}
	target := p.template(n, words[1])
	sample := target.expand(nil, func(string) string { return "x" })
	_, err := url.ParseRequestURI(sample)
	switch {
	case !strings.HasPrefix(words[1], "/") || strings.HasPrefix(words[1], "//"):
		p.fail(n, "%q must be a path that starts with one slash: requests go only to the instances that the suite starts", words[1])
	case strings.ContainsAny(sample, "{}#"):
		p.fail(n, "a path cannot have {, } or #; a placeholder is written $key or ${key}")
	case err != nil:
		p.fail(n, "%q is no valid path; write a percent sign as %%25", words[1])
	}
	path, query, _ := strings.Cut(string(target), "?")
	return request{line: n.Line, method: strings.ToUpper(words[0]), path: template(path), query: template(query)}
}

// template checks the placeholders of text, which is in n.
func (p *parser) template(n *yaml.Node, text string) template {
	for _, found := range placeholder.FindAllString(text, -1) {
		name := nameOf(found)
		switch {
		case found == "$$":
		case len(p.placeholders) == 0:
			p.fail(n, "%s has no meaning here, where there is no row; write a dollar sign as $$", found)
		case !slices.Contains(p.placeholders, name):
			p.fail(n, "%s is unknown here; there are $%s, and $$ for a dollar sign", found, strings.Join(p.placeholders, ", $"))
		case name == "value":
			p.usesValue = true
		}
	}
	return template(text)
}

var headerName = regexp.MustCompile(`^[\w-]+$`)

func (p *parser) headers(n *yaml.Node) map[string]template {
	if n == nil {
		return nil
	}
	headers := map[string]template{}
	for name, value := range p.pairs(n, "`headers`") {
		text := strings.TrimSpace(p.text(value, "a header"))
		if !headerName.MatchString(name.Value) || strings.ContainsAny(text, "\r\n\x00") {
			p.fail(name, "a header needs a name with no spaces, and a value of one line")
		}
		headers[http.CanonicalHeaderKey(name.Value)] = p.template(value, text)
	}
	return headers
}

func (p *parser) body(s settings) (contentType string, body func(url.Values) string) {
	given := slices.DeleteFunc([]*yaml.Node{s["json"], s["form"], s["body"]}, func(n *yaml.Node) bool { return n == nil })
	switch {
	case len(given) > 1:
		p.fail(given[1], "a request has only one of `json`, `form` and `body`")
	case s["json"] != nil:
		if text := s["json"].Value; strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
			p.fail(s["json"], "this would send one JSON string; write the object or array itself after `json:`, with no quotes or | around it")
		}
		return "application/json", p.jsonBody(s["json"])
	case s["form"] != nil:
		return "application/x-www-form-urlencoded", p.formBody(s["form"])
	case s["body"] != nil:
		text := p.template(s["body"], p.text(s["body"], "`body`, unlike `json`,"))
		return "text/plain; charset=utf-8", func(values url.Values) string { return text.expand(values, verbatim) }
	}
	return "", nil
}

func (p *parser) formBody(n *yaml.Node) func(url.Values) string {
	fields := map[string]template{}
	for name, value := range p.pairs(n, "`form`") {
		fields[name.Value] = p.template(value, p.text(value, "a field of a form"))
	}
	return func(values url.Values) string {
		form := url.Values{}
		for name, value := range fields {
			form.Set(name, value.expand(values, verbatim))
		}
		return form.Encode()
	}
}

func (p *parser) jsonBody(n *yaml.Node) func(url.Values) string {
	var parts []func(url.Values) string
	switch {
	case n.Kind == yaml.MappingNode:
		for name, value := range p.pairs(n, "`json`") {
			key, encode := p.template(name, name.Value), p.jsonBody(value)
			parts = append(parts, func(values url.Values) string { return key.jsonScalar(values, true) + ":" + encode(values) })
		}
		return enclosed("{", parts, "}")
	case n.Kind == yaml.SequenceNode:
		for _, element := range p.elements(n) {
			parts = append(parts, p.jsonBody(element))
		}
		return enclosed("[", parts, "]")
	case isEmpty(n):
		return func(url.Values) string { return "null" }
	case n.ShortTag() == "!!bool":
		return func(url.Values) string { return strconv.FormatBool(strings.EqualFold(n.Value, "true")) }
	}
	text, quoted := p.template(n, n.Value), n.Style != 0
	return func(values url.Values) string { return text.jsonScalar(values, quoted) }
}

func enclosed(open string, parts []func(url.Values) string, end string) func(url.Values) string {
	return func(values url.Values) string {
		texts := make([]string, len(parts))
		for i, part := range parts {
			texts[i] = part(values)
		}
		return open + strings.Join(texts, ",") + end
	}
}

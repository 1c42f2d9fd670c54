package blackbox

import (
	"encoding/json/jsontext"
	"io"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/resicache/resicache-go/chaos"
)

const small = `start: ./app
write:
  request: PUT /rows/$key
  json: {price: $value}
reads:
  row: GET /rows/$key
`

func mustParse(t *testing.T, text string) *config {
	t.Helper()
	c, wrong := parse([]byte(text))
	if wrong != nil {
		t.Fatalf("line %d: %s", wrong.line, wrong.text)
	}
	return c
}

// onTheWire returns a request's method, URL, content type and body.
func onTheWire(t *testing.T, r request, values url.Values) string {
	t.Helper()
	out, err := r.build(t.Context(), "127.0.0.1:1", nil, values)
	if err != nil {
		t.Fatal(err)
	}
	body, err := io.ReadAll(out.Body)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join([]string{out.Method, out.URL.String(), out.Header.Get("Content-Type"), string(body)}, " ")
}

var mistakes = []struct {
	old, new string // a change to small; with no old, new is added at the end
	line     int
	text     string
}{
	{small, "# nothing\n", 1, "the file is empty"},
	{small, "- start\n", 1, "`name: value` pairs"},
	{"start: ./app\n", "", 1, "`start` is missing"},
	{"./app", "[./app, -v]", 1, "`start` must be text"},
	{"reads:", "read:", 5, "no setting `read`"},
	{"  json:", "  jsn:", 4, "no setting `jsn`"},
	{"  json:", "\tjson:", 4, "not valid YAML"},
	{"$value}", "$value", 5, "from line 4"},
	{"./app", "./caf\xe9", 1, "not valid YAML"},
	{"row:", "caf\xe9:", 6, "not valid YAML"},
	{"", "start: again\n", 7, "on line 1 already"},
	{"", "---\nname: second\n", 8, "a second YAML document"},
	{"  request: PUT /rows/$key\n", "", 3, "`request` is missing"},
	{"PUT", "SEND", 3, "a request is one of"},
	{"GET /rows", "GET http://localhost/rows", 6, "must be a path"},
	{"GET /rows", "GET //localhost/rows", 6, "must be a path"},
	{"GET /rows", "GET @localhost/rows", 6, "must be a path"},
	{"GET /rows/$key", "GET $key", 6, "must be a path"},
	{"GET /rows/$key", "GET /rows/{key}", 6, "is written $key"},
	{"GET /rows/$key", "GET /rows/100%", 6, "%25"},
	{"GET /rows/$key", "GET /rows/$id", 6, "$id is unknown here; there are $key, $number"},
	{"GET /rows/$key", "GET /rows/${key", 6, "is unknown"},
	{"GET /rows/$key", "GET /rows/$value", 6, "$value is unknown"},
	{"GET /rows/$key", "{request: GET /n, count: total}", 6, "shows the value"},
	{"$value", "5", 3, "must send $value"},
	{"{price: $value}", `'{"price": $value}'`, 4, "one JSON string"},
	{"{price: $value}", "&loop [$value, *loop]", 4, "over 10000 values"},
	{"  json:", "  body: x\n  json:", 4, "only one of"},
	{"  json:", "  status: ok\n  json:", 4, "no HTTP status"},
	{"  json:", "  headers: {Bad Name: x}\n  json:", 4, "a header needs"},
	{"", "create: {request: POST /rows, save: {key: id}}\n", 7, "cannot save as `key`"},
	{"", "ready: /rows/$key\n", 7, "no row"},
	{"start: ", "start:\u00a0", 1, "no-break space"},
	{"start:", "```yaml\nstart:", 1, "Markdown fence"},
	{"", "waives:\n- P1\n- P9\n", 9, "no promise"},
	{"", "unsupported: [partition, flood]\n", 7, "no scenario"},
	{"", "read_time: 5\n", 7, "with its unit"},
	{"", "local_tier: maybe\n", 7, "true or false"},
}

func withMistake(old, text string) string {
	if old == "" {
		return small + text
	}
	return strings.Replace(small, old, text, 1)
}

func TestMistakeNamesItsLine(t *testing.T) {
	for _, m := range mistakes {
		if _, wrong := parse([]byte(withMistake(m.old, m.new))); wrong == nil || wrong.line != m.line || !strings.Contains(wrong.text, m.text) {
			t.Errorf("%q: got %+v, want line %d and %q", m.new, wrong, m.line, m.text)
		}
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(small)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"Windows":       "\ufeff" + strings.ReplaceAll(small, "\n", "\r\n"),
		"tabs":          strings.ReplaceAll(small, "  ", "\t"),
		"UTF-16":        string(wide),
		"markers":       "---\n" + small + "---\n",
		"empty setting": small + "waives:\n#  - P1\n",
		"loose request": strings.Replace(small, "PUT /rows/$key", "put   /rows/${key}  # a comment", 1),
		"JSON":          "{\n\t\"start\": \"./app\",\n\t\"write\": {\"request\": \"PUT /rows/$key\", \"json\": {\"price\": $value}},\n\t\"reads\": {\"row\": \"/rows/$key\"}\n}",
	} {
		t.Run(name, func(t *testing.T) {
			c := mustParse(t, text)
			const want = `PUT http://127.0.0.1:1/rows/k application/json {"price":7}`
			if got := onTheWire(t, c.write[0], url.Values{"key": {"k"}, "value": {"7"}}); got != want || c.start != "./app" {
				t.Errorf("got %s, started by %q", got, c.start)
			}
		})
	}
}

func TestSettingsReachTheSubject(t *testing.T) {
	s := mustParse(t, small+"name: ../Café API\nwaives: p4, P5\nunsupported: partition\nlocal_tier: yes\nlinearizable: true\nfailover_window: 1m 30s\nread_time: 8s\npeer_lease: 2s\n").subject
	limits := chaos.Limits{FailoverWindow: 90 * time.Second, ReadTime: 8 * time.Second, PeerLease: 2 * time.Second}
	if s.Name != "Café-API" || len(s.Waives) != 2 || s.Waives[0] != chaos.HarmlessTasks || s.Unsupported[0] != "partition" || !s.LocalTier || !s.Linearizable || s.Limits != limits {
		t.Errorf("%+v", s)
	}
}

func TestSubstitutedValuesStayText(t *testing.T) {
	values := url.Values{"key": {`a/b?c&d="$value`}, "value": {"7"}}
	for write, want := range map[string]string{
		"{request: 'PUT /r/$key?k=$key&cost=$$5', body: $value}": "PUT http://127.0.0.1:1/r/a%2Fb%3Fc&d=%22$value?k=a%2Fb%3Fc%26d%3D%22%24value&cost=$5 text/plain; charset=utf-8 7",
		"{request: POST /r, form: {k: $key, v: $value}}":         "POST http://127.0.0.1:1/r application/x-www-form-urlencoded k=a%2Fb%3Fc%26d%3D%22%24value&v=7",
		`{request: PUT /r, json: [$key, $value, "$value", v$value, 01234, 1.50, no, True, ~]}`: `PUT http://127.0.0.1:1/r application/json ` +
			`["a/b?c&d=\"$value",7,"7","v7","01234",1.50,"no",true,null]`,
	} {
		c := mustParse(t, "start: x\nreads: {row: /r}\nwrite: "+write)
		if got := onTheWire(t, c.write[0], values); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestFields(t *testing.T) {
	const body = `{"data": {"items": [{"id": 12345678901234567890}, {"id": "a\"b"}], "total": 2}}`
	for f, want := range map[field]string{"data.items.0.id": "12345678901234567890", "data.items.1.id": `a"b`, "data.items.2.id": "", "data": ""} {
		if got, err := f.text([]byte(body)); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: %q, %v", f, got, err)
		}
	}
	for f, text := range map[field]string{"data.total": body, "data.items": body, ".": "2\n"} {
		if got, err := f.count([]byte(text)); got != 2 || err != nil {
			t.Errorf("%s: %d, %v", f, got, err)
		}
	}
}

// FuzzParse checks that a file is refused at one of its lines, or makes requests that go to the instance alone.
func FuzzParse(f *testing.F) {
	f.Add(small, "@localhost/")
	for _, m := range mistakes {
		f.Add(withMistake(m.old, m.new), "k")
	}
	f.Fuzz(func(t *testing.T, text, key string) {
		c, wrong := parse([]byte(text))
		if wrong != nil {
			if wrong.line < 1 || wrong.line > len(text)+2 {
				t.Fatalf("%+v", wrong)
			}
			return
		}
		for _, r := range append(append(c.create, c.write...), c.reads[0].request) {
			values := url.Values{"key": {key}, "value": {"7"}}
			out, err := r.build(t.Context(), "127.0.0.1:1", c.headers, values)
			if err == nil && (out.URL.Host != "127.0.0.1:1" || out.URL.User != nil) {
				t.Fatalf("a request to %s", out.URL)
			}
			if r.contentType == "application/json" && !jsontext.Value(r.body(values)).IsValid(jsontext.AllowDuplicateNames(true)) {
				t.Fatalf("not JSON: %s", r.body(values))
			}
		}
	})
}

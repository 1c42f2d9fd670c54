package wire

import (
	"fmt"
	"testing"
)

func FuzzRecord(f *testing.F) {
	f.Add("1700000000000000" + "0123abcd" + "0123abcdTTTTTTTTTTT17000000000000000000000000")
	f.Add("1700000000000000" + NoIdentity + "0123abcdTTTTTTTTTTT9999999999999-000000000001")
	f.Add("1700000000000000" + NoIdentity)
	f.Add("9999999999999999" + NoIdentity)
	f.Add("17")
	f.Fuzz(func(t *testing.T, reply string) {
		got, ok := ParseIdentified(reply)
		if !ok {
			return
		}
		r := got.Record
		text := r.Text
		if r.Token != "" {
			text = fmt.Sprintf("%s%s%013d%013d", r.Identity, r.Token, r.Since.Milliseconds(), r.YoungUntil.Milliseconds())
		}
		written := fmt.Sprintf("%016d%s%s", got.Clock.Microseconds(), got.Named, text)
		if written != reply || text != r.Text {
			t.Fatalf("%q was read as %+v", reply, got)
		}
	})
}

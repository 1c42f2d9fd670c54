package wire

import (
	"slices"
	"testing"
	"time"
)

const describedAt = 1_700_000_000 * time.Second

func TestOnlyLiveWritersAreListed(t *testing.T) {
	got := Writers(tagMark+"TTTTTTTTTTT1700000005000"+"overdueTTTT1699999999000"+"TTTTTTTTTTU1700000007000"+"cut", describedAt)
	if want := []time.Duration{describedAt + 5*time.Second, describedAt + 7*time.Second}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// FuzzDescribe wants a sound shape of the reader's own for whatever Parse takes for a hit.
func FuzzDescribe(f *testing.F) {
	own := Section{Kind: Value, Body: NewBody(Value, sampleFingerprint, []byte("payload"))}
	other := Section{Kind: Absent, Tagged: true, Tags: TagList("").With("tag", sampleGrant), Body: NewBody(Absent, 1, nil)}
	f.Add(tagValue + sampleHeader + string(own.Body))
	f.Add(tagValue + sampleHeader + "short")
	f.Add(tagSections + sampleHeader + string(own.appendTo(other.appendTo(nil))))
	f.Add(tagSections + sampleHeader + "V")
	f.Add(tagLease + sampleGrant + "W")
	f.Add(tagMark + "TTTTTTTTTTT1700000005000")
	f.Fuzz(func(t *testing.T, text string) {
		reader := Reader{Fingerprints: [2]uint64{sampleFingerprint, sampleFingerprint}, MaxPayload: 64}
		e := reader.Parse(text, describedAt)
		d := reader.Describe(text, &e, describedAt)
		hasOwn := slices.ContainsFunc(d.Shapes, func(s Shape) bool { return s.Readable && !s.Damaged && s.Body == e.Body })
		if isHit(e) && !hasOwn || (e.Kind == Marked) != (d.Writers != nil) {
			t.Fatalf("an entry of kind %d has the description %+v", e.Kind, d)
		}
	})
}

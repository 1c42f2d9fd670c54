package codec_test

import (
	"fmt"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/resicache/codec"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type Shop struct {
	ID     int64     `json:"id"`
	Tags   []string  `json:"tags,omitempty"`
	Opened time.Time `json:"opened,omitzero"`
}

func ExampleCBOR() {
	shops := codec.CBOR[Shop]()
	opened := time.Date(2026, 3, 4, 9, 0, 0, 1, time.FixedZone("", 2*60*60))
	data, err := shops.Marshal(Shop{ID: 1<<53 + 1, Tags: []string{}, Opened: opened})
	if err != nil {
		panic(err)
	}
	shop, err := shops.Unmarshal(data)
	fmt.Printf("%d %#v %s %v\n", shop.ID, shop.Tags, shop.Opened.Format(time.RFC3339Nano), err)
	// Output: 9007199254740993 []string{} 2026-03-04T09:00:00.000000001+02:00 <nil>
}

func ExampleJSON() {
	shops := codec.JSON[Shop]()
	data, _ := shops.Marshal(Shop{ID: 7, Tags: []string{"tea"}})
	fmt.Println(string(data))

	_, err := shops.Marshal(Shop{ID: 7, Tags: []string{"not UTF-8: \xff"}})
	fmt.Println(err)
	// Output:
	// {"id":7,"tags":["tea"]}
	// codec_test.Shop.Tags[] would not come back from json as it is
}

type (
	Payment  interface{ Fee() int }
	Card     struct{ Last4 string }
	Transfer struct{ Bank string }
	Voucher  struct{}
)

func (Card) Fee() int      { return 30 }
func (*Transfer) Fee() int { return 5 }
func (Voucher) Fee() int   { return 0 }

func ExampleOneOf() {
	payments := codec.OneOf[Payment](Card{}, &Transfer{})

	data, _ := payments.Marshal(Card{Last4: "4242"})
	payment, _ := payments.Unmarshal(data)
	fmt.Printf("%#v\n", payment)

	_, err := payments.Marshal(Voucher{})
	fmt.Println(err)
	// Output:
	// codec_test.Card{Last4:"4242"}
	// codec_test.Voucher is not listed in codec.OneOf
}

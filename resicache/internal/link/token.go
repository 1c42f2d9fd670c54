package link

import (
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"
)

// NewToken names a flight, a write, a store or a witness.
func NewToken() string {
	return base64.RawStdEncoding.EncodeToString(binary.BigEndian.AppendUint64(make([]byte, 0, 8), rand.Uint64()))
}

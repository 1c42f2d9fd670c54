package wire

import (
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"
)

// NewToken returns a random name for a flight group, a write, a store or a witness.
func NewToken() string {
	random := binary.BigEndian.AppendUint64(make([]byte, 0, 8), rand.Uint64())
	return base64.RawStdEncoding.EncodeToString(random)
}

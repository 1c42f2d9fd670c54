package sim

import (
	"context"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Slots is how many a Cluster has.
const Slots = 16384

// NewClusterClient returns a client whose requests come from an instance that is named after
// the address that they go to. slots gives its map. The caller closes it.
func (n *Network) NewClusterClient(slots func() []redis.ClusterSlot) *redis.ClusterClient {
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		return (&Instance{Name: addr, network: n}).dial(ctx, network, addr)
	}
	return ClusterClient(ClientOptions(dial), slots)
}

// SlotOf is the CRC-16/XMODEM of a key's hash tag, or of the whole key.
func SlotOf(key string) int {
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
		key = tag
	}
	var crc uint16
	for i := range len(key) {
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc % Slots)
}

// Words returns the command as it was sent.
func (c *Command) Words() []string { return c.args }

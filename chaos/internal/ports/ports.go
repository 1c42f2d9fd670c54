// Package ports hands out loopback ports for the servers that the suite starts.
package ports

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// busOffset is the distance from a Cluster node's port to its bus port.
const busOffset = 10000

// Reserve picks a free port whose bus port is free too. Both lie below the ephemeral range, so no
// outgoing connection takes one while its server is down. The UDP socket of the same number is the
// claim that keeps other servers off it, in any process.
func Reserve() (int, io.Closer, error) {
	for range 200 {
		port := 12000 + rand.IntN(busOffset)
		claim, err := net.ListenPacket("udp", Addr(port))
		if err != nil {
			continue
		}
		if free(port) && free(port+busOffset) {
			return port, claim, nil
		}
		_ = claim.Close()
	}
	return 0, nil, errors.New("no free port on 127.0.0.1 between 12000 and 22000")
}

// free reports whether nothing listens on port.
func free(port int) bool {
	syscall.ForkLock.RLock() // no child may inherit it for good
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	return syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil &&
		syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

// Addr is the address of a port on loopback.
func Addr(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

package router

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/resicache/resicache-go/internal/resp"
)

// answer returns the reply to one command.
func (c *conn) answer(command resp.Frame) ([]byte, error) {
	name, args := strings.ToUpper(string(command.Elems[0])), command.Elems[1:]
	switch name {
	case "PING":
		return []byte("+PONG\r\n"), nil
	case "HELLO", "AUTH", "SELECT", "CLIENT", "RESET", "MONITOR", "MULTI", "EXEC", "DISCARD", "WATCH", "MSET", "MSETNX",
		"SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "UNSUBSCRIBE", "PUNSUBSCRIBE", "SUNSUBSCRIBE":
		return refusal(name), nil
	case "INFO", "SCAN", "KEYS", "SCRIPT", "FUNCTION", "CLUSTER", "CONFIG", "COMMAND", "ACL", "PUBSUB", "FLUSHALL", "FLUSHDB", "WAIT":
		return c.keyless(name, command)
	}
	if len(args) == 0 {
		return c.keyless(name, command)
	}
	switch name {
	case "EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO":
		return c.script(name, command)
	case "MGET":
		return c.gather(args)
	case "DEL", "UNLINK", "EXISTS", "TOUCH":
		return c.sum(name, args)
	}
	return c.forward(c.router.serverOf(args[0]), command)
}

func refusal(name string) []byte { return fmt.Appendf(nil, "-ERR unknown command %.32q\r\n", name) }

func (c *conn) forward(server int, command resp.Frame) ([]byte, error) {
	reply, err := c.ask(server, command.Raw)
	return reply.Raw, err
}

func (c *conn) keyless(name string, command resp.Frame) ([]byte, error) {
	if !c.router.opts.ForwardKeyless {
		return refusal(name), nil
	}
	return c.forward(0, command)
}

func (c *conn) script(name string, command resp.Frame) ([]byte, error) {
	keys := scriptKeys(command.Elems[1:])
	if len(keys) == 0 {
		return c.keyless(name, command)
	}
	if c.spansServers(keys) {
		c.router.count(func(s *Stats) { s.Misrouted++ })
	}
	return c.forward(c.router.serverOf(keys[0]), command)
}

// scriptKeys returns the keys among the arguments of EVAL, or none if their count is bad.
func scriptKeys(args [][]byte) [][]byte {
	if len(args) < 2 {
		return nil
	}
	n, err := strconv.Atoi(string(args[1]))
	if err != nil || n < 0 || n > len(args)-2 {
		return nil
	}
	return args[2 : 2+n]
}

func (c *conn) spansServers(keys [][]byte) bool {
	first := c.router.serverOf(keys[0])
	return slices.ContainsFunc(keys, func(key []byte) bool { return c.router.serverOf(key) != first })
}

// split runs the command once for each key, on its server, and passes each reply to use.
func (c *conn) split(name string, keys [][]byte, use func(resp.Frame)) error {
	if c.spansServers(keys) {
		c.router.count(func(s *Stats) { s.Split++ })
	}
	for _, key := range keys {
		reply, err := c.ask(c.router.serverOf(key), resp.AppendCommand(nil, []byte(name), key))
		if err != nil {
			return err
		}
		use(reply)
	}
	return nil
}

// gather answers MGET. As with Envoy, a key's error becomes its element.
func (c *conn) gather(keys [][]byte) ([]byte, error) {
	values := fmt.Appendf(nil, "*%d\r\n", len(keys))
	err := c.split("GET", keys, func(reply resp.Frame) { values = append(values, reply.Raw...) })
	return values, err
}

// sum answers a command that counts keys.
func (c *conn) sum(name string, keys [][]byte) ([]byte, error) {
	var (
		total   int
		failure []byte
	)
	err := c.split(name, keys, func(reply resp.Frame) {
		if reply.Type != ':' {
			failure = slices.Clone(reply.Raw)
			return
		}
		n, _ := strconv.Atoi(string(reply.Elems[0])) // a server's integers are well formed
		total += n
	})
	if failure != nil {
		return failure, err
	}
	return fmt.Appendf(nil, ":%d\r\n", total), err
}

package sim

// CutSubscription breaks the connection on which the instance is subscribed, and no other.
func (in *Instance) CutSubscription() {
	for _, c := range in.network.connsOf(in) {
		if c.channels != nil {
			c.Cut()
		}
	}
}

// Dropping is a Redis that has dropped some subscriptions, unknown to their clients.
type Dropping struct {
	Redis
	dropped int
}

// Drop is called from OnMessage, for an instance that PUBLISH must not count as a listener.
func (d *Dropping) Drop() { d.dropped++ }

// Do implements Redis.
func (d *Dropping) Do(publish func(channel, message string) int, args ...string) []byte {
	return d.Redis.Do(func(channel, message string) int {
		d.dropped = 0
		subscribed := publish(channel, message)
		return subscribed - d.dropped
	}, args...)
}

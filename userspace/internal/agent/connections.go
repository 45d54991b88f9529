package agent

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// maxConnections keeps clients from using up the descriptors that sampling needs.
const maxConnections = 256

// connections makes room for a new connection by closing an old one, so that no client can lock the others out.
type connections struct {
	mutex sync.Mutex
	open  map[net.Conn]connection
	// changes numbers the changes of state.
	changes int64
}

// connection is a state, and the number of the change that began it. It is active only once a request has arrived whole.
type connection struct {
	active bool
	since  int64
}

// losesLess orders connections by what closing them costs: first the idle, longest idle first; then the active, newest
// first, since it has the least work behind it.
func (c connection) losesLess(other connection) bool {
	if c.active != other.active {
		return other.active
	}
	return (c.since < other.since) != c.active
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.open == nil {
		c.open = map[net.Conn]connection{}
	}
	if state == http.StateNew && len(c.open) >= maxConnections {
		c.closeOne()
	}
	if _, open := c.open[conn]; state == http.StateClosed {
		delete(c.open, conn)
	} else if open || state == http.StateNew {
		c.changes++
		c.open[conn] = connection{state == http.StateActive, c.changes}
	}
}

func (c *connections) closeOne() {
	var chosen net.Conn
	for conn, state := range c.open {
		if chosen == nil || state.losesLess(c.open[chosen]) {
			chosen = conn
		}
	}
	delete(c.open, chosen)
	// TLS would wait to say goodbye, and this runs in the loop that accepts.
	if secure, ok := chosen.(*tls.Conn); ok {
		chosen = secure.NetConn()
	}
	_ = chosen.Close()
}

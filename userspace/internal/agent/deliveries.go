package agent

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// maxDeliveries answers are on their way to clients at once, each with its profile in memory.
	maxDeliveries = 4
	// A delivery that has waited for its client this long in all is cut off if another needs its room.
	deliveryPatience = time.Second
)

// deliveries bounds the answers that are being sent. The zero value is ready to use.
type deliveries struct {
	// mutex also guards the times of each delivery.
	mutex sync.Mutex
	all   []*delivery
}

// delivery is the writer of one answer. It takes its room with its first byte, and holds it until end.
type delivery struct {
	http.ResponseWriter
	ctx        context.Context
	deliveries *deliveries
	begun      func()
	admitted   bool

	// waited is the time spent in the writes that have returned. writing is when the current one began, or zero.
	waited  time.Duration
	writing time.Time
}

// wrap returns a writer that calls begun once it has room. Its end must be called before the handler returns.
func (d *deliveries) wrap(ctx context.Context, w http.ResponseWriter, begun func()) *delivery {
	return &delivery{ResponseWriter: w, ctx: ctx, deliveries: d, begun: begun}
}

// admit makes room for a delivery if it can, at the cost of the one whose client is slowest.
func (d *deliveries) admit(next *delivery) bool {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if len(d.all) == maxDeliveries {
		slowest := slices.MaxFunc(d.all, func(a, b *delivery) int { return int(a.delay() - b.delay()) })
		if slowest.delay() < deliveryPatience {
			return false
		}
		// It is in the list, so its handler has not returned, and the connection serves no other request yet.
		_ = http.NewResponseController(slowest.ResponseWriter).SetWriteDeadline(time.Now())
		d.remove(slowest)
	}
	d.all = append(d.all, next)
	return true
}

func (d *deliveries) remove(one *delivery) {
	d.all = slices.DeleteFunc(d.all, func(other *delivery) bool { return other == one })
}

func (d *delivery) delay() time.Duration {
	if d.writing.IsZero() {
		return d.waited
	}
	return d.waited + time.Since(d.writing)
}

func (d *delivery) Write(data []byte) (int, error) {
	for !d.admitted {
		if d.admitted = d.deliveries.admit(d); d.admitted {
			d.begun()
			break
		}
		select {
		case <-time.After(deliveryPatience / 50):
		case <-d.ctx.Done():
			return 0, d.ctx.Err()
		}
	}
	d.setWriting(time.Now())
	defer d.setWriting(time.Time{})
	return d.ResponseWriter.Write(data)
}

func (d *delivery) setWriting(since time.Time) {
	d.deliveries.mutex.Lock()
	defer d.deliveries.mutex.Unlock()
	d.waited, d.writing = d.delay(), since
}

// Unwrap lets http.ResponseController reach the connection.
func (d *delivery) Unwrap() http.ResponseWriter { return d.ResponseWriter }

func (d *delivery) end() {
	d.deliveries.mutex.Lock()
	defer d.deliveries.mutex.Unlock()
	d.deliveries.remove(d)
}

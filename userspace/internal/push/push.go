// Package push sends the agent's history to Pyroscope, Parca and OTLP receivers.
//
// The history is the queue. Each backend follows it with a durable cursor of its own, so an outage costs no memory,
// holds up neither sampling nor another backend, and outlasts a restart.
package push

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/history"
)

// Pusher sends intervals as they are finished.
type Pusher struct {
	senders []*sender
	running sync.WaitGroup
	// stopWaiting ends the waits for work and for the next try. abort ends the requests too.
	stopWaiting, abort context.CancelFunc
}

// Stats tells how one backend is doing.
type Stats struct {
	Backend string
	// Pending counts intervals.
	Pending int
	// Sent counts accepted requests and Failures the tries that failed. Dropped counts the requests that were refused,
	// in whole or in part, and the intervals that expired unsent.
	Sent, Failures, Dropped uint64
	// Limited counts the stacks whose context was past the limits on series.
	Limited uint64
}

// Start checks the options and starts to send to each backend that they name, if any.
func Start(options Options, h *history.History, logger *log.Logger) (*Pusher, error) {
	p := &Pusher{}
	for i, backend := range backends {
		endpoint := options.endpoints[i]
		if endpoint == (endpointOptions{}) {
			continue
		}
		client, err := newClient(backend, endpoint)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", backend.name, err)
		}
		if client.exposesCredentials() {
			logger.Printf("%s: the credentials cross the network without TLS", backend.name)
		}
		cursor, err := h.Cursor(backend.name)
		if err != nil {
			return nil, err
		}
		p.senders = append(p.senders, &sender{client: client, cursor: cursor, log: logger, delay: firstDelay, withoutContexts: options.withoutContexts})
	}
	requests, abort := context.WithCancel(context.Background())
	waiting, stopWaiting := context.WithCancel(requests)
	p.stopWaiting, p.abort = stopWaiting, abort
	for _, s := range p.senders {
		s.waiting, s.requests = waiting, requests
		p.running.Go(s.run)
	}
	return p, nil
}

// Stats returns the counters of each backend.
func (p *Pusher) Stats() []Stats {
	stats := make([]Stats, len(p.senders))
	for i, s := range p.senders {
		stats[i] = Stats{s.name, s.cursor.Pending(), s.sent.Load(), s.failures.Load(), s.dropped.Load() + s.cursor.Missed(), s.limited.Load()}
	}
	return stats
}

// Close sends what is pending until a try fails or the context ends. The rest waits in the history for the next start.
func (p *Pusher) Close(ctx context.Context) {
	defer p.abort()
	defer context.AfterFunc(ctx, p.abort)()
	p.stopWaiting()
	p.running.Wait()
}

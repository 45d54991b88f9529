// Package push sends the agent's history to Pyroscope, Parca and OTLP receivers.
//
// The history is the queue. Each backend follows it with a durable cursor of its own, so an outage costs no memory,
// holds up neither sampling nor another backend, and outlasts a restart.
package push

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/history"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	firstDelay   = 500 * time.Millisecond
	longestDelay = time.Minute
	// longestAskedDelay bounds what a server may ask for.
	longestAskedDelay = 15 * time.Minute
	// A request that may itself be the cause of a server's fault is given up once it is this old and this often tried.
	doubtfulAge   = time.Hour
	doubtfulTries = 10
	// complaintGap is the least time between two lines of one kind in the log.
	complaintGap = time.Minute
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
}

type sender struct {
	*client
	cursor            *history.Cursor
	log               *log.Logger
	waiting, requests context.Context

	sent, failures, dropped atomic.Uint64
	lastFailure, lastDrop   time.Time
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
		p.senders = append(p.senders, &sender{client: client, cursor: cursor, log: logger})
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
		stats[i] = Stats{s.name, s.cursor.Pending(), s.sent.Load(), s.failures.Load(), s.dropped.Load() + s.cursor.Missed()}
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

func (s *sender) run() {
	defer s.http.CloseIdleConnections()
	for s.requests.Err() == nil {
		interval, sent, err := s.cursor.Next(s.waiting)
		if err == nil {
			if !s.sendInterval(interval, sent) {
				return
			}
			continue
		}
		if s.waiting.Err() != nil {
			return
		}
		s.complain(&s.lastFailure, "read the history", err)
		s.sleep(longestDelay)
	}
}

// sendInterval sends the parts after those already sent. It returns false if the pusher was closed first.
func (s *sender) sendInterval(interval *stack.Profile, sent int) bool {
	parts := s.split(interval)
	for i := sent; i < len(parts); i++ {
		if !s.sendPart(parts[i]) {
			return false
		}
		if i+1 < len(parts) {
			s.complain(&s.lastFailure, "note progress", s.cursor.Sent(i+1))
		}
	}
	s.complain(&s.lastFailure, "note progress", s.cursor.Done())
	return true
}

// sendPart tries until a part is accepted or refused for good. It returns false if the pusher was closed first.
func (s *sender) sendPart(p part) bool {
	body, err := s.encode(p, s.grpc)
	if err != nil {
		s.drop(err)
		return true
	}
	for tries, delay := 1, firstDelay; ; tries, delay = tries+1, min(2*delay, longestDelay) {
		last := s.waiting.Err() != nil
		err := s.post(s.requests, body)
		if err == nil {
			if s.sent.Add(1); tries > 1 && !s.lastFailure.IsZero() {
				s.log.Printf("%s: sending again; %d intervals are pending", s.name, s.cursor.Pending())
				s.lastFailure = time.Time{}
			}
			return true
		}
		s.failures.Add(1)
		var asked time.Duration
		if answer, ok := errors.AsType[*refusal](err); ok {
			if answer.verdict == final || answer.verdict == doubtful && tries >= doubtfulTries && time.Since(p.Start) > doubtfulAge {
				s.drop(err)
				return true
			}
			asked = min(answer.retryAfter, longestAskedDelay)
		}
		s.complain(&s.lastFailure, "kept for another try", err)
		// The jitter keeps a fleet from coming back all at once.
		if last || !s.sleep(max(asked, delay/2+rand.N(delay/2))) && asked > 0 {
			return false
		}
	}
}

func (s *sender) drop(cause error) {
	s.dropped.Add(1)
	s.complain(&s.lastDrop, "dropped a request", cause)
}

// complain logs an error, if there is one, unless one of its kind was logged a moment ago.
func (s *sender) complain(last *time.Time, what string, err error) {
	if err != nil && time.Since(*last) >= complaintGap {
		*last = time.Now()
		s.log.Printf("%s: %s: %s", s.name, what, printable.String(err.Error()))
	}
}

// sleep returns false if it was cut short by Close.
func (s *sender) sleep(duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-s.waiting.Done():
		return false
	}
}

package push

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"slices"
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

// sender follows the history for one backend.
type sender struct {
	*client
	cursor *history.Cursor
	log    *log.Logger
	// waiting ends when Close is called, and requests when Close's own context does.
	waiting, requests context.Context

	withoutContexts bool
	limits          contextLimits

	sent, failures, dropped, limited   atomic.Uint64
	lastFailure, lastDrop, lastWarning time.Time
	// accepting is set while the server takes requests. Until then they go one at a time, a delay apart.
	accepting bool
	delay     time.Duration
	// outageLogged is set while the log's last word is that requests fail.
	outageLogged bool
}

// request is a part on its way.
type request struct {
	part  int
	body  []byte
	start time.Time
	tries int
	// err is the outcome of the last try.
	err error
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

// sendInterval sends the parts that are not yet sent. It returns false if the pusher was closed first.
//
// Parts go in rounds of several at once, since Pyroscope holds each answer until it next flushes, twice a second.
func (s *sender) sendInterval(interval *stack.Profile, sent history.Progress) bool {
	parts := s.split(interval, !s.withoutContexts)
	var round []*request
	for sent.First() < len(parts) {
		if len(round) == 0 {
			round = s.prepare(parts, sent)
		}
		closing, before, tried := s.waiting.Err() != nil, sent, round
		if !s.accepting {
			tried = round[:1]
		}
		kept, asked := s.try(tried, &sent)
		// Those that failed go to the back, so that a bad one does not hold up the rest of its round.
		round = slices.Concat(round[len(tried):], kept)
		if sent != before && sent.First() < len(parts) {
			s.complain(&s.lastFailure, "note progress", s.cursor.Sent(sent))
		}
		if len(kept) > 0 && (closing || !s.backOff(asked)) {
			return false
		}
	}
	s.complain(&s.lastFailure, "note progress", s.cursor.Done())
	return true
}

// prepare returns the next round. Together its requests are no larger than one may be, to stay within a rate limit's burst.
func (s *sender) prepare(parts []part, sent history.Progress) (round []*request) {
	bytes := 0
	for i := sent.First(); i < min(len(parts), sent.First()+history.Window); i++ {
		if sent.Has(i) {
			continue
		}
		if bytes += parts[i].bytes; len(round) > 0 && bytes > maxPartBytes {
			break
		}
		r := &request{part: i, start: parts[i].header.Start}
		sendable, limited := s.limits.apply(s.backend, parts[i])
		s.limited.Add(limited)
		if r.body, r.err = s.body(sendable); r.err != nil {
			r.body, r.err = nil, &refusal{verdict: final, status: "cannot be encoded", message: r.err.Error()}
		}
		round = append(round, r)
	}
	return round
}

// try posts requests at once, and notes those that are accepted or refused for good.
// It returns the others, with the longest delay that the server asked for.
func (s *sender) try(requests []*request, sent *history.Progress) (kept []*request, asked time.Duration) {
	var posting sync.WaitGroup
	for _, r := range requests {
		if r.tries++; r.body != nil {
			posting.Go(func() { r.err = s.post(s.requests, r.body) })
		}
	}
	posting.Wait()
	for _, r := range requests {
		answer, answered := errors.AsType[*refusal](r.err)
		if r.err == nil || answered && answer.verdict == accepted {
			s.complain(&s.lastWarning, "sent a request", r.err)
			s.sent.Add(1)
			sent.Add(r.part)
			continue
		}
		s.failures.Add(1)
		if answered {
			if answer.verdict == final || answer.verdict == doubtful && r.tries >= doubtfulTries && time.Since(r.start) > doubtfulAge {
				s.dropped.Add(1)
				s.complain(&s.lastDrop, "dropped a request", r.err)
				sent.Add(r.part)
				continue
			}
			asked = max(asked, min(answer.retryAfter, longestAskedDelay))
		}
		if s.complain(&s.lastFailure, "kept for another try", r.err) {
			s.outageLogged = true
		}
		kept = append(kept, r)
	}
	if s.accepting = len(kept) == 0; s.accepting {
		s.resume()
	}
	return kept, asked
}

func (s *sender) resume() {
	if s.delay = firstDelay; s.outageLogged {
		s.log.Printf("%s: sending again; %d intervals are pending", s.name, s.cursor.Pending())
		s.outageLogged = false
	}
}

// backOff waits after a failure. It returns false if Close has cut short a delay that the server asked for.
func (s *sender) backOff(asked time.Duration) bool {
	// The jitter keeps a fleet from coming back all at once.
	pause := max(asked, s.delay/2+rand.N(s.delay/2))
	s.delay = min(2*s.delay, longestDelay)
	return s.sleep(pause) || asked == 0
}

// complain logs an error, if there is one, unless one of its kind was logged a moment ago.
func (s *sender) complain(last *time.Time, what string, err error) (logged bool) {
	if err == nil || time.Since(*last) < complaintGap {
		return false
	}
	*last = time.Now()
	s.log.Printf("%s: %s: %s", s.name, what, printable.String(err.Error()))
	return true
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

// Package agent profiles a node continuously: it samples into a history, serves that over HTTP, and pushes it.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/history"
	"github.com/stackweave/stackweave/userspace/internal/push"
)

const (
	// At the end, the backends get lastPushTimeout to take the last interval. It waits in the history otherwise.
	lastPushTimeout = 3 * time.Second
	shutdownTimeout = time.Second
	// A merge that failed is likely to fail again, and is dear to try.
	tidyRetryDelay = time.Minute
	settlingTime   = 5 * time.Second
)

type agent struct {
	options *Options
	log     *log.Logger
	history *history.History
	guard   *guard
	url     string
	memory  memory
	threads threads
	// queries holds a token for each query that is being worked out. Under a memory limit there is room for one.
	queries    chan struct{}
	deliveries deliveries

	// sampling is set once the two that follow are.
	sampling atomic.Bool
	sampler  *sampler
	pusher   *push.Pusher
}

// Run runs the agent until the context ends, and then writes the unfinished interval.
func Run(ctx context.Context, options *Options, logger *log.Logger) (err error) {
	if options.node == "" {
		if options.node, err = os.Hostname(); err != nil {
			return fmt.Errorf("find the host name for --node: %w", err)
		}
	}
	a := &agent{options: options, log: logger, queries: make(chan struct{}, maxQueries)}
	a.memory.start(options.memoryLimit)
	kept := history.Options{Directory: options.dataDirectory, MaxAge: options.retention, MaxBytes: options.maxSize, Log: logger}
	if options.memoryLimit != 0 {
		kept.Room, kept.MakeRoom, a.queries = roomForFiles(options.memoryLimit), a.makeRoom, make(chan struct{}, 1)
	}
	a.history, err = history.Open(kept)
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w; run the agent as root, or name another --data-dir", err)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.history.Close()) }()
	return a.serve(ctx)
}

// serve answers HTTP for as long as it samples.
func (a *agent) serve(ctx context.Context) error {
	listener, err := a.listen()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server, served := a.newServer(ctx), make(chan error, 1)
	go func() {
		served <- server.Serve(listener)
		cancel()
	}()
	err = a.sample(ctx)
	grace, endGrace := context.WithTimeout(context.Background(), shutdownTimeout)
	defer endGrace()
	if server.Shutdown(grace) != nil {
		_ = server.Close() // whoever is still connected is cut off
	}
	if cause := <-served; !errors.Is(cause, http.ErrServerClosed) {
		return errors.Join(err, fmt.Errorf("serve HTTP: %w", cause))
	}
	return err
}

func (a *agent) sample(ctx context.Context) (err error) {
	if a.pusher, err = push.Start(a.options.push, a.history, a.log); err != nil {
		return err
	}
	defer func() {
		grace, cancel := context.WithTimeout(context.Background(), lastPushTimeout)
		defer cancel()
		a.pusher.Close(grace)
	}()
	if a.sampler, err = startSampler(a.options, a.history, len(a.pusher.Stats()) > 0, func(text string) { a.log.Print(text) }); err != nil {
		return err
	}
	for _, note := range a.sampler.notes {
		a.log.Print(note)
	}
	a.sampling.Store(true)
	a.log.Printf("sampling at %d Hz into %s, and serving %s/", a.options.frequency, a.options.dataDirectory, a.url)

	var tidying sync.WaitGroup
	defer tidying.Wait()
	// Tables are made in the first seconds, and the ring must not wait for our code to be read again meanwhile.
	defer time.AfterFunc(settlingTime, dropCode).Stop()
	a.threads.start(a.options.frequency, len(a.sampler.types)-2)
	tidying.Go(func() { a.memory.hold(ctx, func() int64 { return a.sampler.collector.Stats().MapBytes }) })
	untidy := make(chan struct{}, 1)
	tidying.Go(func() { a.tidy(ctx, untidy) })
	a.finishIntervals(ctx, untidy)
	a.sampling.Store(false)
	return errors.Join(a.sampler.close(), a.history.Finish())
}

// finishIntervals ends an interval at each multiple of its length, so that intervals fit the history's windows.
func (a *agent) finishIntervals(ctx context.Context, untidy chan<- struct{}) {
	interval, failing := a.options.interval, false
	for {
		// A timer that fires just early by the clock must not make an interval of next to nothing.
		select {
		case <-time.After(time.Until(time.Now().Add(interval / 100).Truncate(interval).Add(interval))):
		case <-ctx.Done():
			return
		}
		var err error
		a.betweenQueries(func() {
			a.sampler.flush()
			err = a.history.Finish()
		})
		if err != nil && !failing {
			a.log.Printf("%v; new intervals wait in memory", err)
		} else if err == nil && failing {
			a.log.Print("the history can be written again")
		}
		failing = err != nil
		select {
		case untidy <- struct{}{}:
		default:
		}
	}
}

// tidy has a goroutine of its own, so that neither a merge nor the queries that it waits for hold up an interval.
func (a *agent) tidy(ctx context.Context, untidy <-chan struct{}) {
	// The start takes all the room that a limit leaves.
	if a.options.memoryLimit != 0 {
		select {
		case <-time.After(3 * settlingTime):
		case <-ctx.Done():
		}
	}
	for {
		err := a.history.Tidy(ctx, time.Now())
		a.memory.settle()
		var retry <-chan time.Time
		due := untidy
		if err != nil && ctx.Err() == nil {
			a.log.Print(err)
			retry, due = time.After(tidyRetryDelay), nil
		}
		select {
		case <-due:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

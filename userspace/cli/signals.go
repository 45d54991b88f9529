package cli

import (
	"context"
	"os"
	"os/signal"
)

// notify is signal.Notify, but leaves alone a signal that is ignored. A command inherits that, as under nohup.
func notify(signals chan<- os.Signal, numbers ...os.Signal) {
	for _, number := range numbers {
		if !signal.Ignored(number) {
			signal.Notify(signals, number)
		}
	}
}

// untilSignal returns a context that ends with the first of these signals. A second one ends the program at once.
func untilSignal(parent context.Context, numbers ...os.Signal) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	signals := make(chan os.Signal, 1)
	notify(signals, numbers...)
	go func() {
		defer cancel()
		defer signal.Stop(signals)
		select {
		case <-signals:
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

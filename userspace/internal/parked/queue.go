package parked

import "time"

// class picks a thread's queue. The busy one is seen whole in each round, and the others get equal CPU time. So a thread
// that runs, or waits where few others do, is followed closely beside any number that are alike.
type class int

const (
	busy class = 0
	// idle threads have not been seen to run for idleAfter.
	idle class = 1
	// crowded ones share their wait with many others, or with crowdSize if they have stayed in it or their queue has many.
	// A thread can be both idle and crowded.
	crowded class = 2
	classes class = 4

	idleAfter       = 4 * time.Second
	crowdSize, many = 100, 1000
	// sparePlaces in a queue that has many are for threads in no crowd. Among the crowded they would go unseen for
	// seconds, and all that time would count for one wait.
	sparePlaces = 200
)

type queue struct {
	threads []*thread
	head    int
}

func (q *queue) len() int { return len(q.threads) - q.head }

func (q *queue) push(t *thread) {
	if q.head > 0 && q.head >= q.len() {
		q.threads, q.head = q.threads[:copy(q.threads, q.threads[q.head:])], 0
	}
	q.threads = append(q.threads, t)
}

// takeOldest and takeNewest fill a batch, which is no longer than the queue.
func (q *queue) takeOldest(batch []*thread) { q.head += copy(batch, q.threads[q.head:]) }

func (q *queue) takeNewest(batch []*thread) {
	rest := len(q.threads) - len(batch)
	copy(batch, q.threads[rest:])
	q.threads = q.threads[:rest]
}

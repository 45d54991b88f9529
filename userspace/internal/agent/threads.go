package agent

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"
)

const (
	// One thread has room for this many samples a second: those of 16 CPUs, at the default rate.
	samplesPerThread = 300
	monitorSlack     = 5 * time.Millisecond
)

// threads keeps Go to as few threads as the work needs, unless the user has set GOMAXPROCS. With one to spare, each
// hand-off between goroutines wakes it, and that costs more than the work that is handed off.
type threads struct {
	mutex sync.Mutex
	// most is zero if the number is the user's.
	most, wanted int
}

func (t *threads) start(frequency, moreEvents int) {
	if os.Getenv("GOMAXPROCS") == "" {
		t.most = runtime.GOMAXPROCS(0)
	}
	t.add(1 + min(moreEvents, 1) + frequency*runtime.NumCPU()/samplesPerThread)
	slowMonitor()
}

func (t *threads) add(count int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.wanted += count; t.most != 0 {
		runtime.GOMAXPROCS(min(t.wanted, t.most))
	}
}

// beside runs long work with a thread of its own, so that new files and processes are still looked at in time.
func (t *threads) beside(work func()) {
	t.add(1)
	defer t.add(-1)
	work()
}

// slowMonitor lets the kernel put off the timers of Go's monitor, which is the second thread. After each wake-up of
// the process it would otherwise poll every 20 µs. Without CAP_SYS_NICE it stays as it is.
func slowMonitor() {
	tasks, err := os.Open("/proc/self/task")
	if err != nil {
		return
	}
	defer func() { _ = tasks.Close() }()
	if oldest, _ := tasks.Readdirnames(2); len(oldest) == 2 {
		_ = os.WriteFile(fmt.Sprintf("/proc/%s/timerslack_ns", oldest[1]), strconv.AppendInt(nil, monitorSlack.Nanoseconds(), 10), 0)
	}
}

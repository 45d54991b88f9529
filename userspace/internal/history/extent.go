package history

import "time"

// Finished returns the end of the last finished interval, or zero. No range that ends by then will gain samples.
func (h *History) Finished() time.Time {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	var newest *file
	for _, files := range h.index {
		if len(files) > 0 && (newest == nil || files[len(files)-1].last > newest.last) {
			newest = files[len(files)-1]
		}
	}
	if newest == nil {
		return time.Time{}
	}
	return time.UnixMilli(newest.end)
}

// Recorded returns how much time a query over a range adds up. That is less than it spans if the agent was stopped.
func (h *History) Recorded(from, to time.Time) (recorded time.Duration) {
	files, open := h.plan(from, to, func([]*file) bool { return true })
	if open != nil {
		files = append(files, fileOf(open))
	}
	for _, f := range files {
		recorded += time.Duration(f.end-f.start) * time.Millisecond
	}
	return recorded
}

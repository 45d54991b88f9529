package collector

import "sync"

// notes holds the sentences for the next profile. It is safe for concurrent use.
type notes struct {
	mutex sync.Mutex
	list  []string
}

func (n *notes) add(text string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.list = append(n.list, text)
}

func (n *notes) take() (list []string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	list, n.list = n.list, nil
	return list
}

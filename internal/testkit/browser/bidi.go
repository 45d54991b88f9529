package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

type object = map[string]any

// message is a command's answer, or an event.
type message struct {
	ID             int
	Method         string
	Error, Message string
	Result, Params json.RawMessage
}

// connection speaks WebDriver BiDi. It is safe for concurrent use.
type connection struct {
	socket *websocket.Conn
	// closed is closed when nothing more will arrive.
	closed chan struct{}

	mutex   sync.Mutex
	lastID  int
	waiting map[int]chan message
}

// dial connects. onEvent is called in the order of events, and must not wait for an answer.
func dial(ctx context.Context, url string, onEvent func(message)) (*connection, error) {
	socket, _, err := websocket.Dial(ctx, url, nil)
	if err != nil {
		return nil, err
	}
	socket.SetReadLimit(64 << 20)
	c := &connection{socket: socket, closed: make(chan struct{}), waiting: map[int]chan message{}}
	go c.receive(onEvent)
	return c, nil
}

func (c *connection) receive(onEvent func(message)) {
	defer close(c.closed)
	for {
		var m message
		if wsjson.Read(context.Background(), c.socket, &m) != nil {
			return
		}
		c.mutex.Lock()
		answer := c.waiting[m.ID]
		delete(c.waiting, m.ID)
		c.mutex.Unlock()
		if answer != nil {
			answer <- m
		} else {
			onEvent(m)
		}
	}
}

// call runs a command, and decodes its result unless that is nil.
func (c *connection) call(method string, params object, result any) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	answer := make(chan message, 1)
	c.mutex.Lock()
	c.lastID++
	id := c.lastID
	c.waiting[id] = answer
	c.mutex.Unlock()
	if err := wsjson.Write(ctx, c.socket, object{"id": id, "method": method, "params": params}); err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	select {
	case m := <-answer:
		if m.Error != "" {
			return fmt.Errorf("%s: %s: %s", method, m.Error, m.Message)
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(m.Result, result)
	case <-c.closed:
		return fmt.Errorf("%s: the browser has gone", method)
	case <-ctx.Done():
		return fmt.Errorf("%s: %w", method, ctx.Err())
	}
}

func (c *connection) close() {
	_ = c.socket.CloseNow()
	<-c.closed
}

// A JSON service, and the clients that keep it busy.
package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
)

func main() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var words []string
		_ = json.NewDecoder(r.Body).Decode(&words)
		slices.Sort(words)
		_ = json.NewEncoder(w).Encode(words)
	}))
	body, _ := json.Marshal(strings.Fields(strings.Repeat("some words to put in order ", 500)))
	for {
		if response, err := http.Post(server.URL, "application/json", bytes.NewReader(body)); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}
}

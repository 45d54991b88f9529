package push

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/klauspost/compress/gzip"

	"github.com/stackweave/stackweave/userspace/internal/history"
)

const (
	requestTimeout = 30 * time.Second
	// longestAnswer is what OTLP lets a server send. It holds before and after decompression.
	longestAnswer = 4 << 20
)

// client posts to one backend. A unary gRPC call is a POST over HTTP/2 with a five-byte prefix, so it does that too.
type client struct {
	*backend
	options endpointOptions
	url     *url.URL
	grpc    bool
	http    *http.Client
}

func newClient(b *backend, options endpointOptions) (*client, error) {
	c := &client{backend: b, options: options}
	if err := c.parseURL(); err != nil {
		return nil, err
	}
	if c.url.Scheme == "http" && options.caFile+options.certFile+options.keyFile != "" {
		return nil, errors.New("certificates need an address that starts with https:// or grpcs://")
	}
	if strings.ContainsFunc(options.tenant, unicode.IsControl) {
		return nil, errors.New("the tenant has a control character")
	}
	if _, err := options.authorization(); err != nil {
		return nil, err
	}
	config, err := options.tlsConfig()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		TLSClientConfig: config, Protocols: &http.Protocols{}, IdleConnTimeout: 90 * time.Second, MaxIdleConnsPerHost: history.Window,
	}
	transport.Protocols.SetHTTP1(!c.grpc)
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(c.grpc)
	if !c.grpc || c.url.Scheme == "https" {
		transport.Proxy = http.ProxyFromEnvironment
	}
	// A redirect would turn the POST into a GET, whose success means nothing.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.http = &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: stay}
	return c, nil
}

func (c *client) parseURL() error {
	schemes := "http:// or https://"
	if c.grpcPath != "" {
		schemes = "http://, https://, grpc:// or grpcs://"
	}
	malformed := fmt.Errorf("give an address that starts with %s", schemes)
	address, err := url.Parse(c.options.url)
	if err != nil || address.Hostname() == "" {
		return malformed
	}
	if address.User != nil {
		return fmt.Errorf("other users can see a password in the address: put it in --%s-basic-auth-file", c.name)
	}
	path := c.httpPath
	if secure, ok := strings.CutPrefix(address.Scheme, "grpc"); ok && c.grpcPath != "" {
		c.grpc, path, address.Scheme = true, c.grpcPath, "http"+secure
	}
	if address.Scheme != "http" && address.Scheme != "https" {
		return malformed
	}
	address.Path = strings.TrimSuffix(strings.TrimRight(address.Path, "/"), path) + path
	c.url = address
	return nil
}

func (c *client) exposesCredentials() bool {
	ip, _ := netip.ParseAddr(c.url.Hostname())
	local := ip.IsLoopback() || c.url.Hostname() == "localhost"
	return c.url.Scheme == "http" && !local && c.options.tokenFile+c.options.basicAuthFile != ""
}

// post makes one try. An error that is not a refusal is worth another.
func (c *client) post(ctx context.Context, body []byte) error {
	request, err := c.newRequest(ctx, body)
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err != nil {
		c.http.CloseIdleConnections() // HTTP/2 would keep using a connection whose peer has vanished
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, readErr := readAnswer(response.Body)
	if response.StatusCode/100 != 2 {
		return c.httpRefusal(response, answer)
	}
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/html") {
		return fmt.Errorf("%s answers with a web page: check the address", c.url)
	}
	if c.grpc {
		if err := c.grpcRefusal(response); err != nil {
			return err
		}
		if readErr == nil {
			answer, readErr = grpcMessage(answer, response.Header.Get("Grpc-Encoding"))
		}
	}
	switch {
	case c.checkAnswer == nil:
		return nil
	case readErr != nil:
		return unreadable(readErr)
	}
	return c.checkAnswer(answer)
}

func readAnswer(r io.Reader) ([]byte, error) {
	answer, err := io.ReadAll(io.LimitReader(r, longestAnswer+1))
	if len(answer) > longestAnswer {
		err = fmt.Errorf("it is longer than %d bytes", longestAnswer)
	}
	return answer, err
}

// grpcMessage unwraps a unary answer. Servers compress it if the request was, and then set its first byte.
func grpcMessage(answer []byte, encoding string) ([]byte, error) {
	const prefix = 5
	switch {
	case len(answer) == 0:
		return nil, nil
	case len(answer) < prefix || int(binary.BigEndian.Uint32(answer[1:])) != len(answer)-prefix:
		return nil, errors.New("it is not one gRPC message")
	case answer[0] == 0 || len(answer) == prefix:
		return answer[prefix:], nil
	case encoding != "gzip":
		return nil, fmt.Errorf("it is compressed with %q", encoding)
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(answer[prefix:]))
	if err != nil {
		return nil, err
	}
	return readAnswer(unzipped)
}

func (c *client) newRequest(ctx context.Context, body []byte) (*http.Request, error) {
	authorization, err := c.options.authorization()
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {c.contentType}, "User-Agent": {"stackweave"}}
	for name, value := range c.headers {
		header.Set(name, value)
	}
	if authorization != "" {
		header.Set("Authorization", authorization)
	}
	if c.options.tenant != "" {
		header.Set("X-Scope-OrgID", c.options.tenant)
	}
	encoding := "Content-Encoding"
	if c.grpc {
		encoding = "Grpc-Encoding"
		header.Set("Content-Type", "application/grpc")
		header.Set("Te", "trailers")
		header.Set("Grpc-Accept-Encoding", "gzip")
	}
	if c.compress {
		header.Set(encoding, "gzip")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url.String(), bytes.NewReader(body))
	if err == nil {
		request.Header = header
	}
	return request, err
}

// body returns what is posted for a part.
func (c *client) body(p part) ([]byte, error) {
	message, err := c.encode(p, c.grpc)
	compressed := byte(0)
	if err == nil && c.compress {
		compressed = 1
		message, err = compress(message)
	}
	if c.grpc {
		message = append(binary.BigEndian.AppendUint32([]byte{compressed}, uint32(len(message))), message...)
	}
	return message, err
}

func compress(message []byte) ([]byte, error) {
	var body bytes.Buffer
	compressor, err := gzip.NewWriterLevel(&body, gzip.StatelessCompression)
	if err != nil {
		return nil, err
	}
	_, err = compressor.Write(message)
	err = errors.Join(err, compressor.Close())
	return body.Bytes(), err
}

package push

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/pflag"
)

// Options says where to push. The zero value pushes nowhere.
type Options struct {
	endpoints       [len(backends)]endpointOptions
	withoutContexts bool
}

type endpointOptions struct {
	url, tenant               string
	tokenFile, basicAuthFile  string
	caFile, certFile, keyFile string
}

// AddFlags adds the same flags for each backend.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.withoutContexts, "no-push-contexts", false, "keep the labels that programs give their own work, and spans, out of pushes")
	for i, backend := range backends {
		e, name := &o.endpoints[i], backend.name
		flags.StringVar(&e.url, name, "", "push to "+backend.usage)
		flags.StringVar(&e.tenant, name+"-tenant", "", "the tenant's `ID`, sent as X-Scope-OrgID")
		flags.StringVar(&e.tokenFile, name+"-token-file", "", "a `FILE` with a bearer token")
		flags.StringVar(&e.basicAuthFile, name+"-basic-auth-file", "", "a `FILE` with USER:PASSWORD")
		flags.StringVar(&e.caFile, name+"-ca-file", "", "trust the certificates in `FILE`, not the system's")
		flags.StringVar(&e.certFile, name+"-cert-file", "", "a `FILE` with a client certificate")
		flags.StringVar(&e.keyFile, name+"-key-file", "", "a `FILE` with that certificate's key")
	}
}

// authorization returns the header's value, or nothing. It reads the file each time, so that a secret can be rotated.
func (e *endpointOptions) authorization() (string, error) {
	switch {
	case e.tokenFile != "" && e.basicAuthFile != "":
		return "", errors.New("give a token file or a basic-auth file, not both")
	case e.tokenFile != "":
		token, err := readSecret(e.tokenFile)
		return "Bearer " + token, err
	case e.basicAuthFile != "":
		pair, err := readSecret(e.basicAuthFile)
		if err == nil && !strings.Contains(pair, ":") {
			err = fmt.Errorf("%s must hold USER:PASSWORD", e.basicAuthFile)
		}
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)), err
	}
	return "", nil
}

func readSecret(path string) (string, error) {
	const longest = 64 << 10
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, longest+1))
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if secret == "" || len(text) > longest || strings.ContainsFunc(secret, unicode.IsControl) {
		return "", fmt.Errorf("%s must hold one line of UTF-8 text, of at most %d KiB", path, longest>>10)
	}
	return secret, nil
}

func (e *endpointOptions) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{}
	if e.caFile != "" {
		text, err := os.ReadFile(e.caFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s has no PEM certificate", e.caFile)
		}
	}
	if e.certFile == "" && e.keyFile == "" {
		return config, nil
	}
	if e.certFile == "" || e.keyFile == "" {
		return nil, errors.New("a client certificate needs both a cert file and a key file")
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(e.certFile, e.keyFile)
		return &certificate, err
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

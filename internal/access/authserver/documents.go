package authserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/hostlist"
	"github.com/patchbay/patchbay/internal/store"
)

// A client's id may be the address of a document that describes it. Whoever wrote
// the link chose that address, so fetching it must reach nothing private.

const fetchTimeout = 10 * time.Second

var errPrivateAddress = errors.New("its address is not a public one")

// newPublicClient returns a client that checks each address as it connects to it,
// so that a name cannot change its meaning after the check. For the same reason
// it uses no proxy. It follows no redirect.
func newPublicClient() *http.Client {
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if target, err := netip.ParseAddrPort(address); err != nil || hostlist.IsSpecialUse(target.Addr()) {
			return errPrivateAddress
		}
		return nil
	}}
	return &http.Client{
		Transport:     &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true, MaxResponseHeaderBytes: maxDocument},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       fetchTimeout,
	}
}

// A document is what is served at a client's id.
type document struct {
	metadata
	Secret string `json:"client_secret"`
}

// checkFor reports what keeps the document from describing the client that has an id.
func (d document) checkFor(id string) error {
	switch {
	case d.ID != id:
		return errors.New("its client_id is not its own address")
	case d.Name == "":
		return errors.New("it has no client_name")
	case d.Secret != "":
		return errors.New("it has a client_secret, which a public document cannot keep")
	case d.AuthMethod != "" && d.AuthMethod != oidc.AuthMethodNone:
		return errors.New(`its token_endpoint_auth_method is not "none", and Patchbay supports no other for such a client`)
	}
	return d.check()
}

// isDocumentAddress reports whether an id has the form that a metadata document's address must have.
func isDocumentAddress(id string) bool {
	address, err := url.Parse(id)
	if err != nil || address.Scheme != "https" || address.Path == "" || !isSafeRedirect(id) {
		return false
	}
	segments := strings.Split(address.Path, "/")
	return !slices.Contains(segments, ".") && !slices.Contains(segments, "..")
}

// fetchClient reads the metadata document at a client's id.
func (s *Server) fetchClient(ctx context.Context, id string) (store.OAuthClient, error) {
	if !isDocumentAddress(id) {
		return store.OAuthClient{}, fault.Invalid.Errorf(
			`a client's id that is an address must use https, and have a path with no "." or ".." in it, and no fragment`)
	}
	described, err := s.fetchDocument(ctx, id)
	if err == nil {
		err = described.checkFor(id)
	}
	if err != nil {
		return store.OAuthClient{}, fault.Invalid.Errorf("the client's metadata at %s cannot be used: %w", id, err)
	}
	return described.stored(), nil
}

func (s *Server) fetchDocument(ctx context.Context, address string) (described document, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return described, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := s.documents.Do(request)
	if errors.Is(err, errPrivateAddress) {
		return described, errPrivateAddress
	} else if err != nil {
		slog.Warn("cannot fetch a client's metadata", "error", err)
		return described, errors.New("it could not be fetched") // The cause could describe the daemon's network.
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return described, fmt.Errorf("it answers with the status %d", response.StatusCode)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocument))
	if err != nil || json.Unmarshal(body, &described) != nil {
		return described, fmt.Errorf("it is not a JSON object of at most %d KiB", maxDocument>>10)
	}
	return described, nil
}

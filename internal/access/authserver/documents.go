package authserver

import (
	"cmp"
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
		if target, err := netip.ParseAddrPort(address); err != nil || hostlist.IsPrivate(target.Addr()) {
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

// fetchClient reads the metadata document at a client's id.
func (s *Server) fetchClient(ctx context.Context, id string) (store.OAuthClient, error) {
	address, err := url.Parse(id)
	if err != nil || address.Scheme != "https" || !isSafeRedirect(id) || strings.Trim(address.Path, "/") == "" || strings.Contains(address.Path, "/..") {
		return store.OAuthClient{}, fault.Invalid.Errorf("a client's id that is an address must use https, and have a path and no fragment")
	}
	described, err := s.fetchMetadata(ctx, id)
	switch {
	case err != nil:
	case described.ID != id:
		err = errors.New("its client_id is not its own address")
	case described.AuthMethod != "" && described.AuthMethod != oidc.AuthMethodNone:
		err = errors.New(`its token_endpoint_auth_method is not "none"`)
	default:
		err = described.check()
	}
	if err != nil {
		return store.OAuthClient{}, fault.Invalid.Errorf("the client's metadata at %s cannot be used: %w", id, err)
	}
	described.Name = cmp.Or(described.Name, address.Host)
	return described.stored(), nil
}

func (s *Server) fetchMetadata(ctx context.Context, address string) (described metadata, err error) {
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
	if err := json.NewDecoder(io.LimitReader(response.Body, maxDocument)).Decode(&described); err != nil {
		return described, fmt.Errorf("it is not a JSON object of at most %d KiB", maxDocument>>10)
	}
	return described, nil
}

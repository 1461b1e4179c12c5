// Package kube is the little of a Kubernetes client that Patchbay needs: JSON
// requests for the core objects of one namespace, and exec. client-go would
// add a third to the memory of a daemon that mostly runs on laptops.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
)

const requestTimeout = 30 * time.Second

// The refusals that callers tell apart. A conflict is with an object that
// exists, or with a newer version of one.
var (
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("conflict")
)

// ManagedBy is the label, with the value "patchbay", of all that Patchbay creates.
const ManagedBy = "app.kubernetes.io/managed-by"

// Metadata is the part that every object has.
type Metadata struct {
	Name            string            `json:"name"`
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
}

// A Client talks to one API server.
type Client struct {
	Namespace string

	server           string
	token, tokenFile string
	http             *http.Client
}

// In returns a client for another namespace, or the same if that is empty.
func (c Client) In(namespace string) *Client {
	c.Namespace = cmp.Or(namespace, c.Namespace)
	return &c
}

// Close closes the connections that are idle.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// url takes a path that does not start with a slash to be in the namespace.
func (c *Client) url(path string) string {
	if strings.HasPrefix(path, "/") {
		return c.server + path
	}
	return c.server + "/api/v1/namespaces/" + url.PathEscape(c.Namespace) + "/" + path
}

// header reads the token's file each time, since the kubelet replaces it.
func (c *Client) header() (http.Header, error) {
	h, token := http.Header{"User-Agent": {"patchbay"}}, c.token
	if c.tokenFile != "" {
		data, err := os.ReadFile(c.tokenFile)
		if err != nil {
			return nil, err
		}
		token = strings.TrimSpace(string(data))
	}
	if token != "" {
		h.Set("Authorization", "Bearer "+token)
	}
	return h, nil
}

// Do sends in to a path such as "pods/NAME", and reads the answer into out.
// Either may be nil.
func (c *Client) Do(ctx context.Context, method, path string, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, c.url(path), &body)
	if err == nil {
		req.Header, err = c.header()
	}
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return fault.Unavailable.Errorf("the Kubernetes API is not answering: %w", errors.Unwrap(err))
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	switch {
	case resp.StatusCode/100 != 2:
		return refusalOf(resp, answer)
	case err != nil || out == nil:
		return err
	}
	return json.Unmarshal(answer, out)
}

type refusal struct {
	status  int
	Message string `json:"message"`
}

func (r refusal) Error() string { return r.Message }

func (r refusal) Is(target error) bool {
	return target == ErrNotFound && r.status == http.StatusNotFound || target == ErrConflict && r.status == http.StatusConflict
}

func refusalOf(resp *http.Response, body []byte) error {
	r := refusal{status: resp.StatusCode, Message: resp.Status}
	_ = json.Unmarshal(body, &r) // A proxy's answer is no Status.
	return fault.Unavailable.Errorf("the Kubernetes API refused: %w", r)
}

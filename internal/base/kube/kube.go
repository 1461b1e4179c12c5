// Package kube makes the Kubernetes requests that Patchbay needs: JSON requests
// for the core objects of one namespace, and exec. client-go reads kubeconfigs,
// runs credential plugins and retries. Its typed clients are not used, because
// they are most of its size.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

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

	rest *rest.RESTClient
}

// In returns a client for another namespace, or the same if that is empty.
func (c Client) In(namespace string) *Client {
	c.Namespace = cmp.Or(namespace, c.Namespace)
	return &c
}

// Close closes the connections that are idle.
func (c *Client) Close() {
	if c.rest.Client != nil && c.rest.Client.Transport != nil {
		utilnet.CloseIdleConnectionsFor(c.rest.Client.Transport)
	}
}

// request begins a request for a path, which may have a query. A path that does
// not start with a slash is in the client's namespace.
func (c *Client) request(method, path string) *rest.Request {
	path, rawQuery, _ := strings.Cut(path, "?")
	if !strings.HasPrefix(path, "/") {
		path = "/api/v1/namespaces/" + c.Namespace + "/" + path
	}
	request := c.rest.Verb(method).AbsPath(path)
	query, _ := url.ParseQuery(rawQuery) // Callers encode it with url.Values.
	for name, values := range query {
		for _, value := range values {
			request.Param(name, value)
		}
	}
	return request
}

// Do sends in to a path such as "pods/NAME", and reads the answer into out.
// Either may be nil. A request that the server asks to have repeated later, as
// it does with 429 when it is overloaded, is repeated.
func (c *Client) Do(ctx context.Context, method, path string, in, out any) error {
	request := c.request(method, path)
	if in != nil {
		body, err := json.Marshal(in)
		if err != nil {
			return err
		}
		request.SetHeader("Content-Type", "application/json").Body(body)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return describeFailure(err)
	}
	if out == nil {
		return nil
	}
	answer, _ := result.Raw() // Its error was checked above.
	return json.Unmarshal(answer, out)
}

// describeFailure turns an error of client-go into one that a user may see.
func describeFailure(err error) error {
	if refused, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return refusal{status: int(refused.ErrStatus.Code), Message: refused.ErrStatus.Message}.asFault()
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fault.Unavailable.Errorf("the Kubernetes API is not answering: %w", err)
}

// A refusal is an answer of the API server that is not a success.
type refusal struct {
	status  int
	Message string `json:"message"`
}

func (r refusal) Error() string { return r.Message }

func (r refusal) Is(target error) bool {
	return target == ErrNotFound && r.status == http.StatusNotFound || target == ErrConflict && r.status == http.StatusConflict
}

func (r refusal) asFault() error {
	return fault.Unavailable.Errorf("the Kubernetes API refused: %w", r)
}

// Package kubernetes owns the driver that runs each workspace in a pod with a
// volume claim of its own. The daemon reaches a pod only through the API server.
package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/kube"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/workspace"
)

const (
	pods   = "pods"
	claims = "persistentvolumeclaims"

	pollEvery   = 250 * time.Millisecond
	dialTimeout = 30 * time.Second
	// removeTimeout is exceeded when a node is lost, and cannot say that its pod has ended.
	removeTimeout = 5 * time.Minute
)

// Driver implements workspace.Driver.
type Driver struct {
	Client *kube.Client
	// Image has patchbay on its PATH, which is copied into each pod.
	Image string
	// GatewayURL is where pods reach the daemon.
	GatewayURL string
}

func name(spec workspace.Spec) string { return "patchbay-" + strings.ReplaceAll(spec.ID, "_", "-") }

// Unconfined implements workspace.Driver.
func (d *Driver) Unconfined() string { return "" }

// Start implements workspace.Driver.
func (d *Driver) Start(ctx context.Context, spec workspace.Spec) error {
	pod, err := d.pod(spec)
	if err != nil {
		return err
	}
	for _, claim := range volumeClaims(spec) {
		if err := d.Client.Do(ctx, http.MethodPost, claims, claim, nil); err != nil && !errors.Is(err, kube.ErrConflict) {
			return err
		}
	}
	if err := d.Client.Do(ctx, http.MethodPost, pods, pod, nil); err != nil {
		return err
	}
	for waiting := errors.New("it has not started"); ; {
		status, err := d.status(ctx, spec)
		switch {
		case errors.Is(err, kube.ErrNotFound):
			return fmt.Errorf("the pod %s was deleted while it started", name(spec))
		case err != nil:
		case status.hopeless():
			return fmt.Errorf("the pod %s cannot run (its image needs /bin/sh): %s", name(spec), status)
		case status.Phase != "Running":
			err = errors.New(status.String())
		default:
			var conn net.Conn
			conn, err = d.Dial(ctx, spec)
			if err == nil {
				return conn.Close()
			}
		}
		if ctx.Err() == nil {
			waiting = err
		}
		if !wake.Sleep(ctx, pollEvery) {
			return fmt.Errorf("gave up waiting for the pod %s: %w", name(spec), waiting)
		}
	}
}

// Stop implements workspace.Driver. Only what is on the volume is kept.
func (d *Driver) Stop(ctx context.Context, spec workspace.Spec) error {
	return d.remove(ctx, pods+"/"+name(spec))
}

// Delete implements workspace.Driver.
func (d *Driver) Delete(ctx context.Context, spec workspace.Spec) error {
	return d.remove(ctx, claims+"/"+name(spec))
}

// remove deletes an object, and waits until it is gone.
func (d *Driver) remove(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	err := d.Client.Do(ctx, http.MethodDelete, path, nil, nil)
	for err == nil {
		if err = d.Client.Do(ctx, http.MethodGet, path, nil, nil); err == nil && !wake.Sleep(ctx, pollEvery) {
			return fmt.Errorf("%s is still being deleted", path)
		}
	}
	if errors.Is(err, kube.ErrNotFound) {
		return nil
	}
	return err
}

// Dial implements workspace.Driver. The agent has no port: a relay that is run
// in the pod joins the exec stream to its socket.
func (d *Driver) Dial(ctx context.Context, spec workspace.Spec) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := d.Client.Exec(ctx, name(spec), containerName, executable, "agent", "--relay", "--socket", socket)
	if err == nil {
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		_, err = io.ReadFull(conn, make([]byte, 1))
		if stop() && err == nil {
			return conn, nil
		}
		conn.Close()
		err = errors.Join(err, ctx.Err())
	}
	status, statusErr := d.status(ctx, spec)
	if errors.Is(statusErr, kube.ErrNotFound) || status.hopeless() || errors.As(err, new(*kube.ExitError)) {
		return nil, err
	}
	return nil, fmt.Errorf("%w: %w", workspace.ErrOutOfReach, err)
}

type cause struct{ Reason, Message string }

type containerStatus struct {
	State struct{ Waiting, Terminated cause }
}

type podStatus struct {
	cause
	Phase                                    string
	Conditions                               []cause
	InitContainerStatuses, ContainerStatuses []containerStatus
}

func (d *Driver) status(ctx context.Context, spec workspace.Spec) (podStatus, error) {
	var pod struct{ Status podStatus }
	err := d.Client.Do(ctx, http.MethodGet, pods+"/"+name(spec), nil, &pod)
	return pod.Status, err
}

func (s podStatus) causes() []cause {
	causes := append([]cause{s.cause}, s.Conditions...)
	for _, c := range slices.Concat(s.InitContainerStatuses, s.ContainerStatuses) {
		causes = append(causes, c.State.Waiting, c.State.Terminated)
	}
	return causes
}

// hopeless reports whether waiting will not make the pod run.
func (s podStatus) hopeless() bool {
	return s.Phase == "Failed" || s.Phase == "Succeeded" || slices.ContainsFunc(s.causes(), func(c cause) bool {
		return slices.Contains([]string{"ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"}, c.Reason)
	})
}

func (s podStatus) String() string {
	parts := []string{s.Phase}
	for _, c := range s.causes() {
		if c.Message != "" && !strings.HasPrefix(c.Reason, "ContainersNot") {
			parts = append(parts, c.Reason+": "+strings.TrimSpace(c.Message))
		}
	}
	return strings.Join(parts, "; ")
}

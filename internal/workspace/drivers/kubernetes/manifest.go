package kubernetes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/patchbay/patchbay/internal/base/kube"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
)

// Where things are inside the pod.
const (
	containerName = "workspace"
	workDir       = "/workspace/project"
	homeDir       = "/workspace/home"
	cachesDir     = "/var/cache/patchbay"
	executable    = "/patchbay/patchbay"
	socket        = "/patchbay/agent.sock"
)

// What a template gets unless it says otherwise.
const (
	defaultCPUs    = 2.0
	defaultMemory  = 4 << 30
	defaultStorage = 10 << 30
)

// initScript is process 1. It makes the directories so that its user owns them,
// as git demands. A waiting shell reaps orphans, which the agent does not.
const initScript = `mkdir -p ` + workDir + ` "$HOME" || exit; PATH=$PATH:/patchbay; trap 'kill $!; wait' TERM; "$@" & wait $!`

// podSpec meets the "restricted" Pod Security Standard.
const podSpec = `{
	"restartPolicy": "Never", "terminationGracePeriodSeconds": 10,
	"automountServiceAccountToken": false, "enableServiceLinks": false,
	"securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 1000,
		"fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"}},
	"volumes": [{"name": "workspace", "persistentVolumeClaim": {"claimName": %[1]s}}, {"name": "patchbay", "emptyDir": {}}],
	"initContainers": [{"name": "install", "image": %[2]s, "command": ["/bin/sh", "-c", "cp \"$(command -v patchbay)\" /patchbay/"],
		"volumeMounts": [{"name": "patchbay", "mountPath": "/patchbay"}], %[6]s}],
	"containers": [{"name": "` + containerName + `", "image": %[3]s, "command": %[4]s, "env": %[5]s,
		"volumeMounts": [{"name": "patchbay", "mountPath": "/patchbay"}, {"name": "workspace", "mountPath": "/workspace"}], %[6]s}]
}`

const containerBounds = `"resources": {"limits": {"cpu": "%g", "memory": "%d"}, "requests": {"cpu": "%g", "memory": "%d"}},
	"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
	"terminationMessagePolicy": "FallbackToLogsOnError"`

type manifest struct {
	Metadata kube.Metadata   `json:"metadata"`
	Spec     json.RawMessage `json:"spec"`
}

func metadata(spec workspace.Spec) kube.Metadata {
	return kube.Metadata{Name: name(spec), Labels: map[string]string{kube.ManagedBy: "patchbay", "patchbay/workspace": spec.ID}}
}

// cachesLabel marks a claim that holds caches, and the pods that use it.
const cachesLabel = "patchbay/caches"

// cachesSpec is what a pod with caches adds to podSpec. Most volumes can be mounted
// on only one node at a time, so the pods that share one keep together.
const cachesSpec = `{
	"volumes": [{"name": "caches", "persistentVolumeClaim": {"claimName": %[1]s}}],
	"containers": [{"name": "` + containerName + `", "env": [{"name": "` + agent.CachesVariable + `", "value": "` + cachesDir + `"}],
		"volumeMounts": [{"name": "caches", "mountPath": "` + cachesDir + `"}]}],
	"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
		{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"` + cachesLabel + `": %[2]s}}}]}}
}`

func cachesClaimName(spec workspace.Spec) string { return "patchbay-caches-" + spec.CacheID }

// volumeClaims returns the claim of the workspace's own volume, and that of its caches if it has any.
func volumeClaims(spec workspace.Spec) []manifest {
	own := claim(spec)
	if spec.CacheID == "" {
		return []manifest{own}
	}
	shared := kube.Metadata{Name: cachesClaimName(spec), Labels: map[string]string{kube.ManagedBy: "patchbay", cachesLabel: spec.CacheID}}
	return []manifest{own, {Metadata: shared, Spec: own.Spec}}
}

func claim(spec workspace.Spec) manifest {
	size := strconv.Itoa(int(cmp.Or(spec.Template.Storage, defaultStorage)))
	fields := wire.Split(wire.Raw(`{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"` + size + `"}}}`))
	if class := spec.Template.StorageClass; class != "" {
		fields = fields.With("storageClassName", wire.Quote(class))
	}
	return manifest{Metadata: metadata(spec), Spec: json.RawMessage(fields.Raw())}
}

func (d *Driver) pod(spec workspace.Spec) (manifest, error) {
	type variable struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	}
	t := spec.Template
	cpus, memory := cmp.Or(t.CPUs, defaultCPUs), int64(cmp.Or(t.Memory, defaultMemory))
	base := wire.Raw(fmt.Sprintf(podSpec, wire.Quote(name(spec)), wire.Quote(d.Image), wire.Quote(t.Image),
		wire.Marshal(append([]string{"/bin/sh", "-c", initScript, "init", executable}, spec.AgentArgs(workDir, socket)...)),
		wire.Marshal([]variable{{"HOME", homeDir}, {workspace.IDVariable, spec.ID}, {"PATCHBAY_URL", d.GatewayURL}}),
		fmt.Sprintf(containerBounds, cpus, memory, cpus/8, memory/4))) // A workspace mostly waits for its model.
	extra := wire.Raw(t.Pod).Clone()
	if len(extra) == 0 {
		extra = wire.Raw("{}")
	}
	if err := cmp.Or(base.Compact(), extra.Compact()); err != nil {
		return manifest{}, fmt.Errorf("the template's pod: %w", err)
	}
	described := metadata(spec)
	if spec.CacheID != "" {
		caches := wire.Raw(fmt.Sprintf(cachesSpec, wire.Quote(cachesClaimName(spec)), wire.Quote(spec.CacheID)))
		if err := caches.Compact(); err != nil {
			return manifest{}, err
		}
		base, described.Labels[cachesLabel] = merge(base, caches), spec.CacheID
	}
	return manifest{Metadata: described, Spec: json.RawMessage(merge(base, extra))}, nil
}

// merge adds extra to base. Objects are merged by member, and lists of objects
// by name; an item whose name is new is appended. Anything else is replaced.
func merge(base, extra wire.Raw) wire.Raw {
	switch kind := extra.Kind(); {
	case kind != base.Kind():
	case kind == '{':
		merged := wire.Split(base)
		for _, member := range wire.Split(extra) {
			merged = merged.With(member.Name(), merge(merged.Get(member.Name()), member.Value))
		}
		return merged.Raw()
	case kind == '[':
		merged := slices.Collect(wire.Elements(base))
		for item := range wire.Elements(extra) {
			if item.Kind() != '{' {
				return extra
			}
			named := wire.String(wire.Get(item, "name"))
			if i := slices.IndexFunc(merged, func(b wire.Raw) bool { return named != "" && wire.String(wire.Get(b, "name")) == named }); i >= 0 {
				merged[i] = merge(merged[i], item)
			} else {
				merged = append(merged, item)
			}
		}
		return wire.Array(merged...)
	}
	return extra
}

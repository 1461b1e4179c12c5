//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/base/kube"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
	secrets "github.com/patchbay/patchbay/internal/store/vault/kubernetes"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace"
	pods "github.com/patchbay/patchbay/internal/workspace/drivers/kubernetes"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

const (
	// These tell the test that it is inside its namespaces.
	clusterDirVariable = "PATCHBAY_TEST_CLUSTER_DIR"
	programVariable    = "PATCHBAY_TEST_PROGRAM"

	testImage = "localhost/patchbay:test"
	// The node has no pod network and the cluster no scheduler.
	onTheNode = `{"nodeName": "node", "hostNetwork": true}`
)

// TestKubernetes runs itself again in namespaces of its own, where it installs
// the chart in a real cluster.
func TestKubernetes(t *testing.T) {
	if dir := os.Getenv(clusterDirVariable); dir != "" {
		inCluster(t, dir)
		return
	}
	for _, program := range strings.Fields(
		"setpriv unshare busybox openssl curl runc containerd etcd kube-apiserver kube-controller-manager kubelet helm initdb") {
		need(t, program)
	}
	if os.Geteuid() != 0 && os.Getenv("CI") == "" {
		t.Skip("a kubelet needs root")
	}
	dir := t.TempDir()
	cmd := exec.Command("setpriv", "--pdeathsig=KILL", "unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
		"sh", "-c", `"$@"; exit $?`, "init", os.Args[0], "-test.run=^TestKubernetes$", "-test.v", "-test.timeout=5m")
	cmd.Env = append(os.Environ(), clusterDirVariable+"="+dir, programVariable+"="+patchbay(t), "HOME="+dir)
	output, err := cmd.CombinedOutput()
	t.Logf("%s", output)
	if err != nil {
		logs, _ := exec.Command("sh", "-c", `tail -n 8 "$0"/*.log | cut -c -400`, dir).Output()
		t.Fatalf("%v\n%s", err, logs)
	}
}

// A cluster is an API server, as one user sees it.
type cluster struct {
	*kube.Client
	t *testing.T
}

func connectCluster(t *testing.T, kubeconfig string) cluster {
	t.Helper()
	client, err := kube.Connect(kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	return cluster{Client: client, t: t}
}

func (c cluster) create(path, format string, args ...any) (created json.RawMessage) {
	c.t.Helper()
	if err := c.Do(c.t.Context(), http.MethodPost, path, json.RawMessage(fmt.Sprintf(format, args...)), &created); err != nil {
		c.t.Fatal(err)
	}
	return created
}

func (c cluster) get(path string) string {
	var object json.RawMessage
	if err := c.Do(c.t.Context(), http.MethodGet, path, nil, &object); err != nil {
		return err.Error()
	}
	return string(object)
}

func inCluster(t *testing.T, dir string) {
	began := time.Now()
	built.Store("../cmd/patchbay", func() (string, error) { return os.Getenv(programVariable), nil })
	start := exec.Command("sh", "testdata/cluster.sh", dir, patchbay(t))
	start.Stdout, start.Stderr = os.Stdout, os.Stderr
	if err := start.Run(); err != nil {
		t.Fatal(err)
	}
	t.Logf("the cluster answered after %v", time.Since(began))
	database, server := startPostgres(t).URL, fake.Script{}.Serve(t)
	kubeconfig := filepath.Join(dir, "kubeconfig")
	admin := connectCluster(t, kubeconfig)
	defer func() {
		if t.Failed() {
			t.Logf("events: %.9000s", admin.get("/api/v1/events?fieldSelector=type=Warning"))
		}
	}()
	admin.create("/api/v1/namespaces", `{"metadata": {"name": "patchbay"}}`)
	admin.create("/api/v1/namespaces", `{"metadata": {"name": "workspaces"}}`)
	for i := range 10 {
		volume := filepath.Join(dir, fmt.Sprint("volume", i))
		if err := errors.Join(os.Mkdir(volume, 0o700), os.Chmod(volume, 0o777)); err != nil {
			t.Fatal(err)
		}
		admin.create("/api/v1/persistentvolumes", `{"metadata": {"name": "v%d"},
			"spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "10Gi"}, "hostPath": {"path": %q}}}`, i, volume)
	}
	admin.create("secrets",
		`{"metadata": {"name": "settings"}, "stringData": {"PATCHBAY_DATABASE": %q, "PATCHBAY_ADMIN_TOKEN": %q, "PATCHBAY_MASTER_KEY": %q}}`,
		database, teamToken, strings.SplitN(teamKey, "=", 2)[1])

	template := fmt.Sprintf(`{"driver": "kubernetes", "image": %q, "cpus": 1, "memory": "512MiB", "pod": %s}`, testImage, onTheNode)
	helm := exec.Command("helm", "install", "patchbay", "../deploy/helm/patchbay", "--kubeconfig", kubeconfig, "--values", "-")
	helm.Stdin = strings.NewReader(
		fmt.Sprintf(`{"image": %q, "publicURL": "https://patchbay.test", "secret": "settings", "replicas": 1, "vault": "kubernetes",
		"oidc": {"issuer": "http://127.0.0.1:1", "clientID": "patchbay", "adminGroups": ["on: call"]}, "ingress": {"enabled": true, "tlsSecret": "tls"},
		"workspaces": {"enabled": true, "namespace": "workspaces", "gatewayURL": "http://127.0.0.1:7420"},
		"podSpec": %s, "env": {"KUBERNETES_SERVICE_HOST": "10.9.0.1", "KUBERNETES_SERVICE_PORT": "6443"},
		"config": {"templates": {"pod": %s}, "mcpServers": {"s": %s}}}`,
			testImage, onTheNode, template, server.Entry(`"headers": {"X-Key": "${MCP_S_KEY}"}`)))
	if output, err := helm.CombinedOutput(); err != nil {
		t.Fatalf("helm: %v: %s", err, output)
	}

	// The rest has only the rights that the chart gives.
	var request struct{ Status struct{ Token string } }
	original, err := os.ReadFile(kubeconfig)
	if err := errors.Join(err, json.Unmarshal(admin.create("serviceaccounts/patchbay/token", `{"spec": {}}`), &request),
		os.WriteFile(kubeconfig+".chart", []byte(strings.Replace(string(original), "admin-token", request.Status.Token, 1)), 0o600)); err != nil {
		t.Fatal(err)
	}
	chart := connectCluster(t, kubeconfig+".chart")
	for _, path := range []string{"/api/v1/secrets", "/api/v1/namespaces/workspaces/secrets", "pods/any"} {
		contains(t, chart.get(path), "forbidden")
	}
	daemontest.Eventually(t, "the controllers run", func() bool {
		return strings.Contains(admin.get("/api/v1/namespaces/workspaces/serviceaccounts/default"), "uid")
	})

	t.Run("secrets", func(t *testing.T) { testSecrets(t, secrets.Secrets{Client: chart.Client}) })
	t.Run("driver", func(t *testing.T) {
		parsed, err := config.ParseTemplate("template", []byte(template))
		if err != nil {
			t.Fatal(err)
		}
		driver := &pods.Driver{Client: chart.In("workspaces"), Image: testImage, GatewayURL: "http://127.0.0.1:7420"}
		workspacetest.Contract(t, func() workspace.Driver { return driver }, parsed)
		succeed(t, admin.Do(t.Context(), http.MethodDelete,
			"/api/v1/namespaces/workspaces/persistentvolumeclaims?labelSelector=patchbay/caches", nil, nil))

		refused := &pods.Driver{Client: chart.In("patchbay")} // where it may not look
		if _, err := refused.Dial(t.Context(), workspace.Spec{ID: "ws_any"}); !errors.Is(err, workspace.ErrOutOfReach) {
			t.Errorf("a refusal by the API server would fail the workspace: %v", err)
		}
	})
	t.Run("chart", func(t *testing.T) { testChart(t, cluster{Client: admin.Client, t: t}) })

	// A pod that ended with the namespaces would leave its cgroups on the machine.
	// A controller that has yet to hear of a deletion makes another, so they are repeated.
	const apps = "/apis/apps/v1/namespaces/patchbay/"
	daemontest.Eventually(t, "the pods are gone", func() bool {
		for _, path := range []string{apps + "deployments", apps + "replicasets", "pods?gracePeriodSeconds=1"} {
			succeed(t, admin.Do(t.Context(), http.MethodDelete, path, nil, nil))
		}
		return strings.Contains(admin.get("/api/v1/pods"), `"items":[]`)
	})
}

func testSecrets(t *testing.T, b vault.Backend) {
	ctx, k := t.Context(), vault.Key{Subject: "srv_1", UserID: "Zoë <zoe@example.com> " + strings.Repeat("long/", 80)}
	if _, err := b.Secret(ctx, k); !errors.Is(err, store.ErrNotFound) || b.DeleteSecret(ctx, k) != nil {
		t.Errorf("a missing Secret: %v", err)
	}
	var wg sync.WaitGroup
	for i := range 6 { // They all edit one Secret.
		wg.Go(func() {
			if err := b.PutSecret(ctx, vault.Key{Subject: k.Subject, UserID: k.UserID, Kind: strings.Repeat("https://", i)},
				[]byte{byte(i), 255}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if _, err := b.Secret(ctx, vault.Key{Subject: k.Subject, UserID: strings.ToLower(k.UserID)}); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("another user's record: %v", err)
	}
	keys, err := b.SecretKeys(ctx, k.UserID)
	if len(keys) != 6 {
		t.Fatalf("listed %v, %v", keys, err)
	}
	for _, k := range keys {
		if sealed, err := b.Secret(ctx, k); err != nil || int(sealed[0]) != strings.Count(k.Kind, ":") || b.DeleteSecret(ctx, k) != nil {
			t.Errorf("read %v, %v for %v", sealed, err, k)
		}
	}
	if keys, err := b.SecretKeys(ctx, ""); len(keys) > 0 || err != nil {
		t.Errorf("left %v, %v", keys, err)
	}
}

// testChart uses the daemon that the chart's Deployment runs.
func testChart(t *testing.T, admin cluster) {
	s := newSite(t, "{}")
	s.Base, s.Token = "http://127.0.0.1:7420", teamToken
	s.env = append(s.env, "PATCHBAY_URL="+s.Base, "PATCHBAY_TOKEN="+s.Token)
	daemontest.Eventually(t, "the Deployment is ready", func() bool {
		return strings.Contains(admin.get("/apis/apps/v1/namespaces/patchbay/deployments/patchbay"), `"readyReplicas":1`)
	})

	s.run("users", "create", "ada")
	ada := daemontest.Client{T: t, Base: s.Base, Token: strings.TrimSpace(s.run("tokens", "create", "--user", "ada"))}
	ada.API("POST /auth/mcp/s/connect", `{"fields": {"key": "hers"}}`, nil)
	if got := ada.Modern("/mcp").Report("s__do", fake.Do{}).Header.Get("X-Key"); got != "hers" {
		t.Errorf("the server got the key %q", got)
	}
	if text, failed := s.Modern("/mcp").Call("s__do", "{}"); !failed {
		t.Errorf("a user without a Secret got %s", text)
	}
	const hers = "secrets?labelSelector=patchbay/user"
	contains(t, admin.get(hers), `"record."`)
	s.API("DELETE /users/ada", "", nil)
	contains(t, admin.get(hers), `"items":[]`)

	s.run("workspaces", "create", "w", "--template", "pod")
	contains(t, s.run("workspaces", "exec", "w", "--", "sh", "-c",
		`echo "uid $(id -u) in $PWD"; test -e /var/run/secrets || echo no token; head -c 3000000 /dev/zero; /patchbay/patchbay workspaces list`),
		"uid 1000 in /workspace/project", "no token", strings.Repeat("\x00", 3000000), "running")
	s.run("workspaces", "delete", "w")
	contains(t, admin.get("/api/v1/namespaces/workspaces/persistentvolumeclaims"), `"items":[]`)
}

package daemon

import (
	"cmp"
	"errors"

	"github.com/patchbay/patchbay/internal/base/kube"
	"github.com/patchbay/patchbay/internal/store/vault"
	secrets "github.com/patchbay/patchbay/internal/store/vault/kubernetes"
	"github.com/patchbay/patchbay/internal/workspace"
	pods "github.com/patchbay/patchbay/internal/workspace/drivers/kubernetes"
)

// Kubernetes says what a daemon keeps in a cluster.
type Kubernetes struct {
	// Kubeconfig is the file that names the cluster, if the daemon is not in it.
	Kubeconfig string
	// Vault is "database", the default, or "kubernetes".
	Vault string
	// WorkspaceImage has patchbay in it, and turns the workspace driver on.
	WorkspaceImage string
	// WorkspaceNamespace defaults to the daemon's, and WorkspaceURL to the public URL.
	WorkspaceNamespace, WorkspaceURL string
}

// A cluster is the parts that run on Kubernetes. Those that are off are nil.
type cluster struct {
	secrets    vault.Backend
	workspaces workspace.Driver
}

func (d *Daemon) openCluster() error {
	o := d.options.Kubernetes
	gateway, err := origin("--workspace-url", cmp.Or(o.WorkspaceURL, d.options.PublicURL))
	switch {
	case err != nil:
		return err
	case o.Vault != "" && o.Vault != "database" && o.Vault != "kubernetes":
		return errors.New("--vault must be database or kubernetes")
	case o.WorkspaceImage != "" && gateway == "":
		return errors.New("--workspace-image needs --workspace-url or --public-url, at which pods reach Patchbay")
	case o.WorkspaceImage == "" && o.Vault != "kubernetes":
		return nil
	}
	client, err := kube.Connect(o.Kubeconfig)
	if err != nil {
		return err
	}
	d.onExit(func() error { client.Close(); return nil })
	if o.Vault == "kubernetes" {
		d.cluster.secrets = secrets.Secrets{Client: client}
	}
	if o.WorkspaceImage != "" {
		d.cluster.workspaces = &pods.Driver{Client: client.In(o.WorkspaceNamespace), Image: o.WorkspaceImage, GatewayURL: gateway}
	}
	return nil
}

package kube

import (
	"errors"
	"fmt"
	"os"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

const namespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// Connect returns a client for the current context of a kubeconfig file or, if
// path is empty, for the cluster in which this process runs.
func Connect(path string) (*Client, error) {
	if path == "" {
		return inCluster()
	}
	c, err := fromKubeconfig(path)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", path, err)
	}
	return c, nil
}

func inCluster() (*Client, error) {
	config, configErr := rest.InClusterConfig()
	namespace, err := os.ReadFile(namespaceFile)
	if configErr != nil || err != nil {
		return nil, errors.New("this is not a Kubernetes pod with a service account; give --kubeconfig")
	}
	return newClient(config, strings.TrimSpace(string(namespace)))
}

func fromKubeconfig(path string) (*Client, error) {
	file, err := loadKubeconfig(path)
	if err != nil {
		return nil, err
	}
	current := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil)
	config, err := current.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("it has no current context with a server")
	}
	if err != nil {
		return nil, err
	}
	namespace, _, err := current.Namespace()
	if err != nil {
		return nil, err
	}
	if config.ExecProvider != nil {
		restrictPlugin(config.ExecProvider)
	}
	return newClient(config, namespace)
}

// loadKubeconfig reads a kubeconfig in any encoding that a shell saves, and
// takes the relative paths in it to be beside it.
func loadKubeconfig(path string) (*clientcmdapi.Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := clientcmd.Load(textfile.DecodeOrANSI(data))
	if err != nil {
		return nil, errors.New("it is not valid") // The cause could quote a token.
	}
	for _, cluster := range file.Clusters {
		cluster.LocationOfOrigin = path
	}
	for _, user := range file.AuthInfos {
		user.LocationOfOrigin = path
	}
	return file, clientcmd.ResolveLocalPaths(file)
}

// restrictPlugin keeps a credential plugin from prompting, since nobody watches
// a daemon's terminal. It also blanks Patchbay's own variables, such as the
// master key, which the plugin would inherit with the rest of the environment.
func restrictPlugin(plugin *clientcmdapi.ExecConfig) {
	plugin.StdinUnavailable = true
	plugin.StdinUnavailableMessage = "Patchbay runs it without a terminal"
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "PATCHBAY_") {
			plugin.Env = append(plugin.Env, clientcmdapi.ExecEnvVar{Name: name})
		}
	}
}

func newClient(config *rest.Config, namespace string) (*Client, error) {
	// The only object that client-go has to decode is the Status of a refusal.
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent = "patchbay"
	config.WarningHandler = rest.NoWarnings{}
	config.QPS = -1 // The server limits requests with 429. The default of five a second would stall a team.

	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Client{Namespace: namespace, rest: client}, nil
}

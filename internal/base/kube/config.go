package kube

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// An entry is a cluster, a user or a context of a kubeconfig file.
type entry struct {
	Name    string
	Cluster cluster
	User    user
	Context struct{ Cluster, User, Namespace string }
}

type cluster struct {
	Server     string
	ServerName string `yaml:"tls-server-name"`
	CA         string `yaml:"certificate-authority"`
	CAData     string `yaml:"certificate-authority-data"`
}

type user struct {
	Token     string
	TokenFile string `yaml:"tokenFile"`
	Cert      string `yaml:"client-certificate"`
	CertData  string `yaml:"client-certificate-data"`
	Key       string `yaml:"client-key"`
	KeyData   string `yaml:"client-key-data"`
}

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
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	namespace, err := os.ReadFile(serviceAccountDir + "/namespace")
	if host == "" || err != nil {
		return nil, errors.New("this is not a Kubernetes pod with a service account; give --kubeconfig")
	}
	return newClient(serviceAccountDir, cluster{Server: "https://" + net.JoinHostPort(host, port), CA: "ca.crt"},
		user{TokenFile: "token"}, strings.TrimSpace(string(namespace)))
}

func fromKubeconfig(path string) (*Client, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		Current                   string `yaml:"current-context"`
		Clusters, Users, Contexts []entry
	}
	data, _ = textfile.Decode(data)
	if yaml.Unmarshal(data, &file) != nil { // The cause could quote a token.
		return nil, errors.New("it is not valid")
	}
	find := func(entries []entry, name string) entry {
		for _, e := range entries {
			if e.Name == name {
				return e
			}
		}
		return entry{}
	}
	current := find(file.Contexts, file.Current).Context
	c, u := find(file.Clusters, current.Cluster).Cluster, find(file.Users, current.User).User
	if c.Server == "" || u == (user{}) {
		return nil, errors.New("its current context needs a server, and a user with a token or a client certificate; credential plugins are not run")
	}
	return newClient(filepath.Dir(path), c, u, cmp.Or(current.Namespace, "default"))
}

// newClient takes relative paths to be in dir.
func newClient(dir string, c cluster, u user, namespace string) (*Client, error) {
	resolve := func(path string) string {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	var errs []error
	read := func(path, inline string) []byte {
		data, err := base64.StdEncoding.DecodeString(inline)
		if inline == "" && path != "" {
			data, err = os.ReadFile(resolve(path))
		}
		errs = append(errs, err)
		return data
	}
	trust := &tls.Config{ServerName: c.ServerName}
	if ca := read(c.CA, c.CAData); len(ca) > 0 {
		trust.RootCAs = x509.NewCertPool()
		trust.RootCAs.AppendCertsFromPEM(ca)
	}
	if cert := read(u.Cert, u.CertData); len(cert) > 0 {
		pair, err := tls.X509KeyPair(cert, read(u.Key, u.KeyData))
		trust.Certificates, errs = []tls.Certificate{pair}, append(errs, err)
	}
	return &Client{
		Namespace: namespace, server: strings.TrimRight(c.Server, "/"), token: u.Token, tokenFile: resolve(u.TokenFile),
		http: &http.Client{Transport: &http.Transport{TLSClientConfig: trust, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}},
	}, errors.Join(errs...)
}

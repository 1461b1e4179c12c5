package daemon

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"sync"
	"time"
)

// A certificate is read again when its file changes, as it does on renewal.
type certificate struct {
	certFile, keyFile string

	mu       sync.Mutex
	pair     *tls.Certificate
	modified time.Time
}

// load returns the newest pair that could be read, and why a newer could not.
func (c *certificate) load() (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	info, err := os.Stat(c.certFile)
	if err != nil || info.ModTime().Equal(c.modified) {
		return c.pair, err
	}
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err == nil {
		c.pair, c.modified = &pair, info.ModTime()
	}
	return c.pair, err
}

// secure puts TLS on a listener. The certificate need not name this machine, so
// its own commands get a second listener, without TLS, on loopback.
func (d *Daemon) secure(listener net.Listener) ([]net.Listener, error) {
	d.certificate = &certificate{certFile: d.options.TLSCert, keyFile: d.options.TLSKey}
	if _, err := d.certificate.load(); err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key must be a certificate and its key, in PEM: %w", err)
	}
	local, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	d.url = "http://" + local.Addr().String()
	return []net.Listener{d.unfinished.watch(local), tls.NewListener(listener, &tls.Config{
		NextProtos: []string{"http/1.1"}, // `patchbay mcp` upgrades to a WebSocket.
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			pair, err := d.certificate.load()
			if err != nil {
				slog.Warn("the new certificate cannot be read, so the old one is served", "error", err)
			}
			return pair, nil
		},
	})}, nil
}

// trustInPeers expects of other replicas a certificate for the public name,
// issued by a public authority or by any in this replica's own chain.
func (d *Daemon) trustInPeers() *tls.Config {
	if d.certificate == nil {
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	pair, _ := d.certificate.load() // It has been read once.
	for _, der := range pair.Certificate {
		if c, err := x509.ParseCertificate(der); err == nil {
			roots.AddCert(c)
		}
	}
	public, _ := url.Parse(d.options.PublicURL) // It has been checked.
	return &tls.Config{RootCAs: roots, ServerName: public.Hostname()}
}

package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/patchbay/patchbay/internal/base/hostlist"
)

const (
	dialTimeout = 30 * time.Second
	// maxRefusalsLogged bounds the different refusals that are logged in a minute.
	maxRefusalsLogged = 100
)

// A proxy is a sandbox's only way to the network. It is an HTTP proxy that
// connects to the listed addresses, and refuses and logs the rest.
type proxy struct {
	allowed hostlist.List
	// setting names the list for a person.
	setting string
	// parentFor returns the proxy that the daemon has to use for a URL, or nil.
	parentFor func(*url.URL) (*url.URL, error)
	resolve   func(ctx context.Context, network, host string) ([]netip.Addr, error)

	// mu guards the log, and logged, which holds the refusals written since loggedSince.
	mu          sync.Mutex
	log         io.Writer
	logged      map[string]bool
	loggedSince time.Time
}

// A refusal is an error that says which setting kept a connection from being made.
type refusal struct{ error }

// newProxy opens the log file at once, because it is out of reach from a new root.
func newProxy(egress Egress, parent httpproxy.Config) (*proxy, error) {
	allowed, err := hostlist.Parse(egress.Allow)
	if err != nil {
		return nil, err
	}
	p := &proxy{
		allowed: allowed, setting: egress.Setting, log: os.Stderr,
		parentFor: parent.ProxyFunc(), resolve: net.DefaultResolver.LookupNetIP,
	}
	if egress.LogFile != "" {
		p.log, err = os.OpenFile(egress.LogFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	}
	return p, err
}

// listenForProxy listens on a free loopback port, in the calling thread's network.
func listenForProxy() (net.Listener, error) { return net.Listen("tcp4", "127.0.0.1:0") }

// directAddresses returns what a sandbox may connect to itself: the proxy, and the listed loopback addresses.
func (p *proxy) directAddresses(listener net.Listener) []netip.AddrPort {
	own := listener.Addr().(*net.TCPAddr).AddrPort()
	return append(p.allowed.LoopbackAddresses(), netip.AddrPortFrom(own.Addr().Unmap(), own.Port()))
}

// serve answers on a listener until it is closed.
func (p *proxy) serve(listener net.Listener) {
	quiet := log.New(io.Discard, "", 0)
	transport := &http.Transport{DisableCompression: true, IdleConnTimeout: time.Minute}
	defer transport.CloseIdleConnections()
	transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) { return p.dial(ctx, "http", address) }
	plainHTTP := &httputil.ReverseProxy{
		// The request already has the absolute URL that it is for.
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { p.fail(w, err) },
	}
	handler := func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodConnect:
			p.tunnel(w, r)
		case r.URL.IsAbs():
			plainHTTP.ServeHTTP(w, r)
		default:
			http.Error(w, "This is the sandbox's HTTP proxy. Name it in HTTP_PROXY or HTTPS_PROXY.", http.StatusBadRequest)
		}
	}
	server := &http.Server{Handler: http.HandlerFunc(handler), ReadHeaderTimeout: time.Minute, ErrorLog: quiet}
	_ = server.Serve(listener) // It ends only with the listener.
}

// tunnel answers a CONNECT request.
func (p *proxy) tunnel(w http.ResponseWriter, r *http.Request) {
	outside, err := p.dial(context.WithoutCancel(r.Context()), "https", r.Host)
	if err != nil {
		p.fail(w, err)
		return
	}
	inside, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		outside.Close()
		return
	}
	// A write that fails here fails again in splice, which then ends.
	_, _ = io.WriteString(inside, "HTTP/1.1 200 Connection established\r\n\r\n")
	_, _ = io.CopyN(outside, buffered, int64(buffered.Reader.Buffered()))
	splice(inside, outside)
}

func (p *proxy) fail(w http.ResponseWriter, err error) {
	if refused, ok := errors.AsType[refusal](err); ok {
		p.logRefusal(refused)
		http.Error(w, refused.Error(), http.StatusForbidden)
		return
	}
	http.Error(w, err.Error(), http.StatusBadGateway)
}

// dial connects to a listed address. It resolves a name only if the name is
// listed, so that DNS carries nothing out, and connects to the very addresses
// that it checked.
func (p *proxy) dial(ctx context.Context, scheme, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	number, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("%q has no valid port", address)
	}
	port := uint16(number)
	if !p.allowed.Allows(host, port) {
		return nil, refusal{error: fmt.Errorf("egress to %.300q was refused: to allow it, add it to %s", address, p.setting)}
	}

	ips, resolveErr := p.resolve(ctx, "ip", host)
	usable := slices.DeleteFunc(slices.Clone(ips), func(ip netip.Addr) bool { return hostlist.IsPrivate(ip) && !p.allowed.Allows(ip.String(), port) })
	if len(ips) > 0 && len(usable) == 0 {
		private := netip.AddrPortFrom(ips[0].Unmap(), port)
		return nil, refusal{error: fmt.Errorf("egress to %.300q was refused, because it is at the private address %s: to allow it, add %q to %s",
			address, private.Addr(), private, p.setting)}
	}
	parent, err := p.parentFor(&url.URL{Scheme: scheme, Host: address})
	if err != nil {
		return nil, errors.New("the daemon's own proxy setting is not a valid URL")
	}
	if parent != nil {
		// Behind a proxy, this machine often cannot resolve outside names at all.
		return dialThrough(ctx, parent, address)
	}
	if resolveErr != nil {
		return nil, resolveErr
	}
	return dialFirst(ctx, usable, port)
}

// dialFirst tries addresses in turn, and gives each but the last only a few seconds.
func dialFirst(ctx context.Context, ips []netip.Addr, port uint16) (conn net.Conn, err error) {
	err = errors.New("the name has no address")
	for i, ip := range ips {
		var dialer net.Dialer
		if i < len(ips)-1 {
			dialer.Timeout = 3 * time.Second
		}
		conn, err = dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(ip.Unmap(), port).String())
		if err == nil {
			break
		}
	}
	return conn, err
}

// dialThrough connects to an address by a CONNECT request to another proxy.
func dialThrough(ctx context.Context, parent *url.URL, address string) (net.Conn, error) {
	dial, defaultPort := new(net.Dialer).DialContext, "80"
	if parent.Scheme == "https" {
		dial, defaultPort = new(tls.Dialer).DialContext, "443"
	} else if parent.Scheme != "http" {
		return nil, fmt.Errorf("the daemon's own proxy speaks %s, and only http and https are supported", parent.Scheme)
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(parent.Hostname(), cmp.Or(parent.Port(), defaultPort)))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if parent.User != nil {
		password, _ := parent.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(parent.User.Username()+":"+password)))
	}
	_ = request.Write(conn) // Reading the response meets the same failure.
	// Reading a byte at a time leaves what follows the response in the connection.
	response, err := http.ReadResponse(bufio.NewReader(oneByteReader{from: conn}), request) //nolint:bodyclose // The body is the tunnel.
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the daemon's own proxy answered %s", response.Status)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

type oneByteReader struct{ from io.Reader }

func (r oneByteReader) Read(p []byte) (int, error) { return r.from.Read(p[:min(len(p), 1)]) }

// forward joins each connection to a listener inside the sandbox with the same
// loopback address on the host. For localhost, either of its addresses will do.
func (p *proxy) forward(listener net.Listener, address netip.AddrPort) {
	ips := []netip.Addr{address.Addr()}
	for _, other := range p.allowed.LoopbackAddresses() {
		if other.Port() == address.Port() && other.Addr().Is4() != address.Addr().Is4() {
			ips = append(ips, other.Addr())
		}
	}
	for {
		inside, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // The helper has run out of descriptors for now.
			continue
		}
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
			defer cancel()
			outside, err := dialFirst(ctx, ips, address.Port())
			if err != nil {
				inside.Close()
				return
			}
			splice(inside, outside)
		}()
	}
}

// splice copies both ways until both sides have finished, and closes them.
func splice(a, b net.Conn) {
	defer a.Close()
	defer b.Close()
	pump := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); !ok || err != nil || half.CloseWrite() != nil {
			to.Close()
		}
	}
	var other sync.WaitGroup
	other.Go(func() { pump(a, b) })
	pump(b, a)
	other.Wait()
}

// notDirect explains why a connection that did not use the proxy was refused.
func (p *proxy) notDirect(destination netip.AddrPort) error {
	if destination.Addr().IsLoopback() {
		return fmt.Errorf("egress to %q was refused: to allow it, add it to %s", destination, p.setting)
	}
	return fmt.Errorf("egress to %q was refused: the program must use HTTP_PROXY or HTTPS_PROXY, and the host must be in %s", destination, p.setting)
}

// logRefusal writes each refusal at most once a minute, so that a loop of retries cannot fill the disk.
func (p *proxy) logRefusal(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.loggedSince) > time.Minute {
		p.logged, p.loggedSince = map[string]bool{}, time.Now()
	}
	if text := reason.Error(); !p.logged[text] && len(p.logged) < maxRefusalsLogged {
		p.logged[text] = true
		fmt.Fprintln(p.log, "sandbox:", text)
	}
}

package testenv

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Interceptor stands in the way of each request. It may pass the request on to the API server.
type Interceptor func(w http.ResponseWriter, r *http.Request, apiServer http.Handler)

// Proxy is one client's own way to the API server, on loopback, so that it can be watched or broken.
type Proxy struct {
	// Config reaches the API server through the proxy.
	Config      *rest.Config
	server      *httptest.Server
	interceptor atomic.Pointer[Interceptor]
}

// NewProxy starts a proxy that calls the API server with the identity of config.
func NewProxy(config *rest.Config) (*Proxy, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	apiServer := httputil.NewSingleHostReverseProxy(target)
	apiServer.FlushInterval, apiServer.ErrorLog = -1, log.New(io.Discard, "", 0)
	// A client must see an API server that is away as a broken connection, not as an answer.
	apiServer.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	if apiServer.Transport, err = rest.TransportFor(config); err != nil {
		return nil, err
	}
	p := &Proxy{}
	p.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := p.interceptor.Load(); intercept != nil && *intercept != nil {
			(*intercept)(w, r, apiServer)
		} else {
			apiServer.ServeHTTP(w, r)
		}
	}))
	p.Config = &rest.Config{Host: p.server.URL, QPS: -1}
	return p, nil
}

// Kubeconfig writes a kubeconfig for the proxy into dir, and returns its path.
func (p *Proxy) Kubeconfig(dir string) (string, error) {
	path := filepath.Join(dir, fmt.Sprintf("proxy-%d.kubeconfig", p.server.Listener.Addr().(*net.TCPAddr).Port))
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: p.server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		CurrentContext: "proxy",
	}, path)
}

// Intercept handles new requests with i from now on. Nil lets them all through.
func (p *Proxy) Intercept(i Interceptor) { p.interceptor.Store(&i) }

// Disconnect breaks the open connections, and with them every watch.
func (p *Proxy) Disconnect() { p.server.CloseClientConnections() }

// Cut breaks the open connections and every new one, until Intercept is called.
func (p *Proxy) Cut() {
	p.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	p.Disconnect()
}

// Close stops the proxy.
func (p *Proxy) Close() {
	p.Cut()
	p.server.Close()
}

package auth

import (
	"net/url"
	"strings"
)

// IsMCPRoute reports whether a path is one at which MCP is served.
func IsMCPRoute(path string) bool { return path == "/mcp" || strings.HasPrefix(path, "/mcp/") }

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// OriginOf returns the scheme and the host of an address as a browser writes them:
// in lower case, and without the scheme's default port.
func OriginOf(address *url.URL) string {
	return address.Scheme + "://" + strings.TrimSuffix(strings.ToLower(address.Host), defaultPorts[address.Scheme])
}

// RouteOfResource reads what OAuth calls a resource or an audience. If that is the Patchbay at baseURL
// or one of its MCP routes, it returns the path as it is escaped, and true. A query makes no difference.
func RouteOfResource(baseURL, resource string) (path string, isOurs bool) {
	base, baseErr := url.Parse(baseURL)
	named, err := url.Parse(resource)
	if baseErr != nil || err != nil || named.User != nil || strings.Contains(resource, "#") || OriginOf(named) != OriginOf(base) {
		return "", false
	}
	path = strings.TrimSuffix(named.EscapedPath(), "/")
	return path, path == "" || IsMCPRoute(path)
}

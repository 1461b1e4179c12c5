package config

import (
	"errors"
	"net/url"
	"strings"
)

// TeamOrigin returns the address of a team's Patchbay as people give it, without
// a closing slash or the /mcp that they may have copied from a client.
func TeamOrigin(address string) (string, error) {
	origin := strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(address), "/"), "/mcp")
	u, err := url.Parse(origin)
	if err != nil || checkURL(origin) != nil || u.User != nil || strings.ContainsAny(origin, "?#$") {
		return "", errors.New("give the address of your team's Patchbay, such as https://patchbay.example.com")
	}
	return origin, nil
}

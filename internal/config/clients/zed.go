package clients

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/config"
)

var zedFiles = []string{"${appData}/Zed/settings.json", "${xdg}/zed/settings.json"}

var zed = Client{
	Name:            "zed",
	serversKey:      "context_servers",
	userFiles:       zedFiles,
	projectFiles:    []string{"${project}/.zed/settings.json"},
	settingsFiles:   append([]string{"${project}/.zed/settings.json"}, zedFiles...),
	readSettings:    readZedSettings,
	toolPrefix:      func(server string) string { return "mcp:" + server + ":" },
	startsInProject: true,
	callTimeout:     timeoutSetting{key: "timeout", unit: time.Second, standard: time.Minute},
}

type zedSettings struct {
	Timeout config.Text `json:"context_server_timeout"`
	Agent   struct {
		DefaultProfile string                `json:"default_profile"`
		Profiles       map[string]zedProfile `json:"profiles"`
		Permissions    struct {
			Tools jsontext.Value `json:"tools"`
		} `json:"tool_permissions"`
	} `json:"agent"`
}

type zedProfile struct {
	EnableAll *bool `json:"enable_all_context_servers"`
	Servers   map[string]struct {
		Tools map[string]bool `json:"tools"`
	} `json:"context_servers"`
}

var zedVerdicts = map[string]verdict{"allow": allow, "confirm": ask, "deny": deny}

func readZedSettings(e *Entry, s settingsFile) error {
	var in zedSettings
	err := decode(s.content, &in)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(in.Agent.Profiles)) {
		isUsual := name == cmp.Or(in.Agent.DefaultProfile, "write")
		e.addZedProfile(s, name, in.Agent.Profiles[name], isUsual)
	}
	for pattern, settings := range inOrder(in.Agent.Permissions.Tools) {
		// Without a default, a tool's patterns decide, and only Zed can apply those.
		v, hasDefault := zedVerdicts[asString(valueAt(settings, "default"))]
		if !hasDefault {
			v = ask
		}
		// These rules rank after the profiles, which must not lift them.
		e.addNamedRule(permission{verdict: v, source: s, rank: 1}, pattern, true, func(name string) addition {
			return s.newMember([]string{"agent", "tool_permissions", "tools", name}, settings, pattern)
		})
	}
	timeout, err := duration(in.Timeout, time.Second)
	e.Server.Timeout = cmp.Or(e.Server.Timeout, timeout)
	return err
}

// addZedProfile reads which of the server's tools a profile has. Only the
// profile that threads start with says what the server has at all.
func (e *Entry) addZedProfile(s settingsFile, name string, profile zedProfile, isUsual bool) {
	rule := permission{source: s, overrides: true, conditional: !isUsual}
	if profile.EnableAll != nil && !*profile.EnableAll {
		rule.verdict, rule.tools, rule.general = deny, "*", true
		e.permissions = append(e.permissions, rule)
	}
	tools := profile.Servers[e.Name].Tools
	for _, tool := range slices.Sorted(maps.Keys(tools)) {
		rule.verdict, rule.tools, rule.general = deny, tool, false
		if tools[tool] {
			rule.verdict = allow
		}
		rule.restate = func(to destination) []addition {
			path := []string{"agent", "profiles", name, "context_servers", to.entryName(), "tools", to.Expose(tool)}
			return []addition{s.newMember(path, encode(tools[tool]), "")}
		}
		e.permissions = append(e.permissions, rule)
	}
}

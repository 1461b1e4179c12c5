package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/net/http/httpguts"
)

// Share says who shares one process or upstream session.
type Share string

// The ways to share.
const (
	ShareGlobal  Share = "global"
	ShareUser    Share = "user"
	ShareProject Share = "project"
	ShareSession Share = "session"
)

// Trust says which changes to a server's tools need approval.
type Trust string

// The trust modes. An entry that names none is TrustPinned.
const (
	TrustPinned Trust = "pinned"
	TrustStrict Trust = "strict"
	TrustAuto   Trust = "auto"
)

// UnmarshalJSON ignores a boolean, which is another client's key of this name.
func (t *Trust) UnmarshalJSON(data []byte) error {
	if s := string(data); s == "true" || s == "false" {
		return nil
	}
	return (*Text)(t).UnmarshalJSON(data)
}

// ProtocolLegacy is the protocol that keeps a server of both eras in the legacy
// one. Other values are other clients' and are ignored.
const ProtocolLegacy = "legacy"

// Self is the server name under which the built-in tools are matched.
const Self = "patchbay"

// A Server is the entry of one upstream server, with its variables unexpanded.
type Server struct {
	// Type is "sse" to skip detecting that transport. Other values are hints
	// for other clients.
	Type        string          `json:"type,omitempty"`
	Command     string          `json:"command,omitempty"`
	Args        []Text          `json:"args,omitempty"`
	Env         map[string]Text `json:"env,omitempty"`
	Cwd         string          `json:"cwd,omitempty"`
	URL         string          `json:"url,omitempty"`
	Headers     map[string]Text `json:"headers,omitempty"`
	OAuth       OAuth           `json:"oauth,omitzero"`
	Disabled    Switch          `json:"disabled,omitzero"`
	Share       Share           `json:"share,omitempty"`
	Lazy        Switch          `json:"lazy,omitzero"`
	IdleTimeout Duration        `json:"idleTimeout,omitzero"`
	Timeout     Duration        `json:"timeout,omitzero"`
	Trust       Trust           `json:"trust,omitempty"`
	Protocol    string          `json:"protocol,omitempty"`
	ReadOnly    []string        `json:"readOnly,omitempty"`

	// OnlyTools, HiddenTools and ConfirmTools are patterns of the server's own
	// names for its tools. An OnlyTools that is empty but not nil leaves no tool.
	OnlyTools    []string `json:"onlyTools,omitzero"`
	HiddenTools  []string `json:"hiddenTools,omitempty"`
	ConfirmTools []string `json:"confirmTools,omitempty"`
	// AlwaysListed are patterns of the tools that the mode lean lists however many others there are.
	AlwaysListed []string `json:"alwaysListed,omitempty"`
	// ConnectTimeout takes the place of Limits.ConnectTimeout.
	ConnectTimeout Duration `json:"connectTimeout,omitzero"`
	// Projects and ExceptProjects are the directories in which the server is, and
	// is not, offered. A Projects that is empty but not nil leaves no project.
	Projects       []string `json:"projects,omitzero"`
	ExceptProjects []string `json:"exceptProjects,omitempty"`
	// Organizations limits the server to their members. One that is empty but not nil leaves nobody.
	Organizations []string `json:"organizations,omitzero"`
	// LinkedBy marks a team's Patchbay. It is the id of the user who linked it, for whom alone it is.
	LinkedBy string `json:"linkedBy,omitempty"`
	// Sandbox confines Command.
	Sandbox *Sandbox `json:"sandbox,omitzero"`
	// EnvFile is a dotenv file with more variables for Command.
	EnvFile string `json:"envFile,omitempty"`
	// HeadersCommand is a shell command that prints more headers for URL, as a JSON object.
	HeadersCommand string `json:"headersCommand,omitempty"`
}

// Slug returns the name under which a server is known: 1 to 63 of a-z, 0-9 and
// inner hyphens.
func Slug(name string) (string, error) {
	slug := strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	}), "-")
	if slug == "" || len(slug) > 63 {
		return "", fmt.Errorf("the name %q must have 1 to 63 of a-z, 0-9 and inner hyphens", name)
	}
	return slug, nil
}

// Check reports what is wrong with an entry.
func (s *Server) Check() error {
	switch {
	case s.Command == "" && s.URL == "":
		return errors.New(`needs a "command" to run or a "url" to connect to`)
	case s.Command != "" && s.URL != "":
		return errors.New(`has both a "command" and a "url"; keep one`)
	case !slices.Contains([]Share{"", ShareGlobal, ShareUser, ShareProject, ShareSession}, s.Share):
		return fmt.Errorf(`"share" is %q; it must be global, user, project or session`, s.Share)
	case !slices.Contains([]Trust{"", TrustPinned, TrustStrict, TrustAuto}, s.Trust):
		return fmt.Errorf(`"trust" is %q; it must be pinned, strict or auto`, s.Trust)
	case s.HeadersCommand != "" && s.URL == "":
		return errors.New(`has a "headersCommand", which needs a "url"`)
	}
	if err := cmp.Or(checkProjects("projects", s.Projects), checkProjects("exceptProjects", s.ExceptProjects), s.checkSandbox()); err != nil {
		return err
	}
	for name := range s.Headers {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("%q is not a valid header name", name)
		}
	}
	for name := range s.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return fmt.Errorf("%q is not a valid variable name", name)
		}
	}
	if s.URL != "" && !strings.Contains(s.URL, "${") {
		return checkURL(s.URL)
	}
	return nil
}

// checkURL does not quote the URL, which may hold a key.
func checkURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New(`"url" must be a full address that starts with http:// or https://`)
	}
	return nil
}

// IsPatchbay reports whether the entry runs `patchbay mcp`, which would make
// the gateway its own upstream.
func (s *Server) IsPatchbay() bool {
	return programName(s.Command) == Self && slices.Contains(s.Args, "mcp")
}

// programName returns a command without its folder and ".exe", in lower case.
func programName(command string) string {
	program := path.Base(strings.ReplaceAll(command, `\`, "/"))
	return strings.TrimSuffix(strings.ToLower(program), ".exe")
}

// IsScript reports whether the argument at an index is code that a shell runs,
// as the last one of `bash -c 'cd app && serve'` is.
func (s *Server) IsScript(index int) bool {
	program := s.Command
	for _, arg := range s.Args[:index] {
		flag := strings.ToLower(string(arg))
		switch programName(program) {
		case "sh", "bash", "zsh", "dash", "ksh", "fish":
			if strings.HasPrefix(flag, "-") && !strings.HasPrefix(flag, "--") && strings.Contains(flag, "c") {
				return true
			}
		case "cmd", "powershell", "pwsh":
			if slices.Contains([]string{"/c", "-c", "-command"}, flag) {
				return true
			}
		default:
			program = flag // A launcher, such as env or wsl, may start the shell.
		}
	}
	return false
}

// IsAt reports whether the entry's URL has the host and port of a daemon's
// address, which would make that daemon its own upstream too.
func (s *Server) IsAt(address string) bool {
	host := func(address string) string {
		u, err := url.Parse(address)
		if err != nil {
			return ""
		}
		return strings.NewReplacer("localhost", "127.0.0.1", "[::1]", "127.0.0.1").Replace(strings.ToLower(u.Host))
	}
	return s.URL != "" && host(s.URL) != "" && host(s.URL) == host(address)
}

// Hash identifies the entry's content.
func (s *Server) Hash() string {
	data, _ := json.Marshal(s, json.Deterministic(true)) // Every field encodes.
	return digest(data)
}

// Sharing returns who shares the named server: what the entry says, or else
// each user where it takes personal credentials, and everyone where not.
func (s *Server) Sharing(name string) Share {
	if len(s.Credentials(name)) > 0 {
		return cmp.Or(s.Share, ShareUser)
	}
	return cmp.Or(s.Share, ShareGlobal)
}

package clients

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/config"
)

// A foreignEntry is a server's entry with the members of every client. A member
// that has no field here is named to the user as not carried over.
type foreignEntry struct {
	config.Server
	Enabled *config.Switch `json:"enabled"`

	// Command is a string, OpenCode's list, or the object of older versions of Zed.
	Command     jsontext.Value         `json:"command"`
	Environment map[string]config.Text `json:"environment"`
	EnvVars     []jsontext.Value       `json:"env_vars"`

	HTTPURL           string                 `json:"httpUrl"`
	ServerURL         string                 `json:"serverUrl"`
	Transport         jsontext.Value         `json:"transport"`
	HTTPHeaders       map[string]config.Text `json:"http_headers"`
	EnvHTTPHeaders    map[string]string      `json:"env_http_headers"`
	BearerToken       string                 `json:"bearer_token"`
	BearerTokenVar    string                 `json:"bearer_token_env_var"`
	HeadersHelper     string                 `json:"headersHelper"`
	HTTPHeadersHelper string                 `json:"http_headers_helper"`
	HelperVars        []jsontext.Value       `json:"http_headers_helper_env_vars"`

	OAuth              jsontext.Value `json:"oauth"`
	Auth               jsontext.Value `json:"auth"`
	Scopes             config.Words   `json:"scopes"`
	OAuthScopes        config.Words   `json:"oauthScopes"`
	OAuthResource      string         `json:"oauth_resource"`
	CamelOAuthResource string         `json:"oauthResource"`
	OAuthClientID      config.Text    `json:"oauthClientId"`
	OAuthClientSecret  config.Text    `json:"oauthClientSecret"`

	// Timeout is a number in the client's own unit, or OpenCode 2's object.
	Timeout           jsontext.Value `json:"timeout"`
	ToolTimeoutSec    config.Text    `json:"tool_timeout_sec"`
	StartupTimeoutSec config.Text    `json:"startup_timeout_sec"`
	StartupTimeoutMs  config.Text    `json:"startup_timeout_ms"`

	EnabledTools       config.NameList `json:"enabled_tools"`
	DisabledTools      config.NameList `json:"disabled_tools"`
	IncludeTools       config.NameList `json:"includeTools"`
	ExcludeTools       config.NameList `json:"excludeTools"`
	DisabledToolsCamel config.NameList `json:"disabledTools"`
	// Tools is Copilot's list of the only tools, or Codex's settings for each.
	Tools        jsontext.Value `json:"tools"`
	ApprovalMode string         `json:"default_tools_approval_mode"`

	// Sandbox is Patchbay's own setting, or the rules that VS Code applies with SandboxEnabled.
	Sandbox        jsontext.Value `json:"sandbox"`
	SandboxEnabled config.Switch  `json:"sandboxEnabled"`
	EnvironmentID  string         `json:"environment_id"`
}

// labels are the members that only describe a server to people.
type labels struct {
	Name        jsontext.Value `json:"name"`
	Description jsontext.Value `json:"description"`
	Source      jsontext.Value `json:"source"`
	Gallery     jsontext.Value `json:"gallery"`
	Version     jsontext.Value `json:"version"`
}

// A foreignOAuth has the other clients' spellings of config.OAuth.
type foreignOAuth struct {
	Enabled           config.Switch `json:"enabled"`
	SnakeClientID     config.Text   `json:"client_id"`
	SnakeClientSecret config.Text   `json:"client_secret"`
	UpperClientID     config.Text   `json:"CLIENT_ID"`
	UpperClientSecret config.Text   `json:"CLIENT_SECRET"`
	Scope             config.Words  `json:"scope"`
	Issuer            string        `json:"authorization_server_issuer"`
	MetadataURL       string        `json:"authServerMetadataUrl"`
}

// convert fills in the entry from a definition in its client's terms, in place
// of whatever an earlier call found.
func (e *Entry) convert(definition jsontext.Value) {
	e.Server, e.Notes, e.MustStay, e.permissions = config.Server{}, nil, "", nil
	var in foreignEntry
	e.Err = decode(definition, &in)
	if e.Err != nil {
		return
	}
	s := &e.Server
	*s = in.Server
	s.Disabled = s.Disabled || in.Enabled != nil && !*in.Enabled
	e.readAddress(in)
	e.Err = cmp.Or(e.readCommand(in), e.readOAuth(in), e.readTimeouts(in), e.readTools(in), e.readConfinement(in))
	if e.Err != nil {
		return
	}
	for _, name := range unreadMembers(definition, reflect.TypeFor[foreignEntry](), reflect.TypeFor[labels]()) {
		e.noteDropped("its %q", name)
	}
	e.translateVariables()
	e.place()
	e.Err = e.check(in)
}

func (e *Entry) check(in foreignEntry) error {
	s := &e.Server
	isEmpty := s.Command == "" && s.URL == ""
	switch {
	case isEmpty && e.dialect.Name == zed.Name:
		return errExtension
	case isEmpty && bool(s.Disabled):
		return errSwitch
	case in.Type == "ws":
		return errors.New("uses a WebSocket, which Patchbay cannot connect to")
	}
	return s.Check()
}

func (e *Entry) readCommand(in foreignEntry) error {
	s := &e.Server
	var err error
	switch in.Command.Kind() {
	case '"':
		s.Command = asString(in.Command)
	case '[':
		var words []config.Text
		err = decode(in.Command, &words)
		if len(words) > 0 {
			s.Command, s.Args = string(words[0]), append(words[1:], s.Args...)
		}
	case '{':
		var nested struct {
			Path string                 `json:"path"`
			Args []config.Text          `json:"args"`
			Env  map[string]config.Text `json:"env"`
		}
		err = decode(in.Command, &nested)
		s.Command, s.Args, s.Env = nested.Path, nested.Args, nested.Env
	}
	s.Command = strings.TrimSpace(s.Command)
	s.Env = merged(s.Env, in.Environment)
	for _, variable := range slices.Concat(in.EnvVars, in.HelperVars) {
		e.inherit(cmp.Or(asString(variable), asString(valueAt(variable, "name"))))
	}
	if s.HeadersCommand != "" {
		e.giveHelperItsVariables()
	}
	if s.EnvFile != "" && s.Command == "" {
		s.EnvFile = ""
		e.noteDropped(`its "envFile", since it has no command`)
	}
	return err
}

// inherit passes a variable of the daemon's environment on, if it is set there.
func (e *Entry) inherit(name string) {
	_, isSet := e.Server.Env[name]
	if name != "" && !isSet {
		e.Server.Env[name] = config.Text("${" + name + ":-}")
	}
}

var (
	shellVariable = lazyRegexp(`\$\{?([A-Z_][A-Z0-9_]*)`)
	// shellsOwn are the variables that every server has, or that a shell sets for itself.
	shellsOwn = lazyRegexp(`^(HOME|PATH|USER|LOGNAME|SHELL|TERM|LANG|TMPDIR|PWD|OLDPWD|RANDOM|E?UID|PPID|HOSTNAME|OSTYPE|IFS|BASH\w*|MCP_\w+)$`)
)

// inheritForScript passes on the variables that a shell's script reads and does not set.
func (e *Entry) inheritForScript(script string) {
	for _, match := range shellVariable().FindAllStringSubmatch(script, -1) {
		name := match[1]
		if !shellsOwn().MatchString(name) && !strings.Contains(script, name+"=") {
			e.inherit(name)
		}
	}
}

// inheritForArguments passes on the variables that the command evidently takes
// from its client's environment: in a script, or as in `docker run -e NAME`.
func (e *Entry) inheritForArguments() {
	s := &e.Server
	args := plainStrings(s.Args)
	for i, arg := range args {
		isPassedOn := i > 0 && slices.Contains(args[:i], "run") && (args[i-1] == "-e" || args[i-1] == "--env")
		switch {
		case s.IsScript(i):
			e.inheritForScript(arg)
		case isPassedOn && shellVariable().FindString("$"+arg) == "$"+arg:
			e.inherit(arg)
		}
	}
}

// giveHelperItsVariables passes on those that a command for headers relies on.
func (e *Entry) giveHelperItsVariables() {
	s := &e.Server
	if e.dialect.Name == claudeCode.Name {
		s.Env["CLAUDE_CODE_MCP_SERVER_NAME"] = config.Text(e.Name)
		s.Env["CLAUDE_CODE_MCP_SERVER_URL"] = config.Text(s.URL)
	}
	e.inheritForScript(s.HeadersCommand)
}

func (e *Entry) readAddress(in foreignEntry) {
	s := &e.Server
	s.URL = strings.TrimSpace(cmp.Or(in.HTTPURL, s.URL, in.ServerURL))
	s.Type = ""
	if in.Type == "sse" || asString(in.Transport) == "sse" {
		s.Type = "sse"
	}
	s.Headers = merged(s.Headers, in.HTTPHeaders)
	for header, variable := range in.EnvHTTPHeaders {
		s.Headers[header] = config.Text("${" + variable + ":-" + string(s.Headers[header]) + "}")
	}
	if in.BearerToken != "" {
		s.Headers["Authorization"] = config.Text("Bearer " + in.BearerToken)
	}
	if in.BearerTokenVar != "" {
		s.Headers["Authorization"] = config.Text("Bearer ${" + in.BearerTokenVar + "}")
	}
	s.HeadersCommand = cmp.Or(s.HeadersCommand, in.HeadersHelper, in.HTTPHeadersHelper)
}

// wellKnownMetadata matches what the address of a provider's metadata has beside its issuer.
var wellKnownMetadata = lazyRegexp(`/\.well-known/(oauth-authorization-server|openid-configuration)`)

// readOAuth reads the settings for signing in, which Cursor has under "auth".
func (e *Entry) readOAuth(in foreignEntry) error {
	key, settings := "oauth", in.OAuth
	if settings == nil {
		key, settings = "auth", in.Auth
	}
	o := &e.Server.OAuth
	var other foreignOAuth
	switch settings.Kind() {
	case '{':
		err := cmp.Or(decode(settings, o), decode(settings, &other))
		if err != nil {
			return fmt.Errorf("in %q: %w", key, err)
		}
	case '"':
		if asString(settings) != "oauth" {
			e.noteDropped("its %q", key)
		}
	}
	o.ClientID = cmp.Or(o.ClientID, other.SnakeClientID, other.UpperClientID, in.OAuthClientID)
	o.ClientSecret = cmp.Or(o.ClientSecret, other.SnakeClientSecret, other.UpperClientSecret, in.OAuthClientSecret)
	o.Issuer = cmp.Or(o.Issuer, other.Issuer)
	o.Resource = cmp.Or(o.Resource, in.OAuthResource, in.CamelOAuthResource)
	if wellKnownMetadata().MatchString(other.MetadataURL) {
		o.AuthorizationServer = wellKnownMetadata().ReplaceAllString(other.MetadataURL, "")
	} else if other.MetadataURL != "" {
		e.noteDropped(`its "oauth.authServerMetadataUrl"`)
	}
	o.Scopes = appendNew(o.Scopes, slices.Concat(other.Scope, in.Scopes, in.OAuthScopes)...)
	for _, name := range unreadMembers(settings, reflect.TypeFor[config.OAuth](), reflect.TypeFor[foreignOAuth]()) {
		e.noteDropped("its %q", key+"."+name)
	}
	if o.ClientID != "" {
		e.note("signing in returns to Patchbay's own address, which the registration of its OAuth client has to allow")
	}
	return nil
}

func (e *Entry) readTimeouts(in foreignEntry) error {
	s := &e.Server
	var failure error
	read := func(key string, number config.Text, unit time.Duration) config.Duration {
		d, err := duration(number, unit)
		if err != nil {
			failure = fmt.Errorf("%q: %w", key, err)
		}
		return d
	}
	s.ConnectTimeout = cmp.Or(
		s.ConnectTimeout,
		read("startup_timeout_sec", in.StartupTimeoutSec, time.Second),
		read("startup_timeout_ms", in.StartupTimeoutMs, time.Millisecond),
	)
	s.Timeout = read("tool_timeout_sec", in.ToolTimeoutSec, time.Second)
	if e.dialect.Name == opencode.Name {
		return cmp.Or(failure, e.readOpenCodeTimeout(in.Timeout))
	}
	var number config.Text
	if decode(in.Timeout, &number) != nil {
		return errors.New(`"timeout" has the wrong type`)
	}
	s.Timeout = cmp.Or(s.Timeout, read("timeout", number, e.dialect.callTimeout.unit))
	if e.dialect.Name == claudeCode.Name && s.Timeout < config.Duration(time.Second) {
		s.Timeout = 0 // Claude Code ignores a shorter one.
	}
	return failure
}

// duration reads a number of units. Without a unit, and for a text such as
// "90s", it reads what Patchbay's own configuration would.
func duration(text config.Text, unit time.Duration) (config.Duration, error) {
	if text == "" {
		return 0, nil
	}
	number, err := strconv.ParseFloat(string(text), 64)
	if err != nil || unit == 0 || !(number >= 0) {
		return config.ParseDuration(string(text))
	}
	return inUnits(number, unit), nil
}

// inUnits caps a duration at a year, since people write huge numbers for "never".
func inUnits(number float64, unit time.Duration) config.Duration {
	return config.Duration(min(number*float64(unit), float64(365*24*time.Hour)))
}

func (e *Entry) readTools(in foreignEntry) error {
	lists := []config.NameList{in.EnabledTools, in.IncludeTools}
	if in.Tools.Kind() != '{' {
		var tools config.NameList
		if decode(in.Tools, &tools) != nil {
			return errors.New(`"tools" has the wrong type`)
		}
		lists = append(lists, tools)
	}
	s := &e.Server
	for _, only := range lists {
		for i, tool := range only {
			only[i], _, _ = strings.Cut(tool, "(") // Gemini ignores what follows a name.
		}
		if !slices.Contains(only, "*") {
			s.OnlyTools = commonTools(s.OnlyTools, only)
		}
	}
	s.HiddenTools = appendNew(s.HiddenTools, slices.Concat(in.DisabledTools, in.ExcludeTools, in.DisabledToolsCamel)...)
	return e.readCodexApprovals(in.ApprovalMode, in.Tools)
}

// vscodeSandbox is what VS Code's sandbox grants a server.
type vscodeSandbox struct {
	Files *struct {
		Write []string `json:"allowWrite"`
	} `json:"filesystem"`
	Network *struct {
		Domains []string `json:"allowedDomains"`
	} `json:"network"`
}

// readConfinement keeps a server from running with more reach than its client gave it.
func (e *Entry) readConfinement(in foreignEntry) error {
	s := &e.Server
	if in.EnvironmentID != "" && in.EnvironmentID != "local" {
		s.Disabled = true
		e.noteNeeded(`its "environment_id", so it is disabled here`)
	}
	var rules vscodeSandbox
	_ = decode(in.Sandbox, &rules) // Rules that cannot be read grant nothing.
	switch {
	case bool(in.SandboxEnabled) && s.Command != "":
		// Patchbay's sandbox has no lists of refusals, and lets a server write its project.
		s.Disabled, s.Sandbox = true, &config.Sandbox{Egress: []string{}}
		if rules.Files != nil {
			s.Sandbox.Write = rules.Files.Write
		}
		if rules.Network != nil {
			s.Sandbox.Egress = append(s.Sandbox.Egress, rules.Network.Domains...)
		}
		e.noteNeeded(`the exact bounds of its sandbox, so it is disabled here; look at its "sandbox" before you enable it`)
	case rules.Files == nil && rules.Network == nil:
		if decode(in.Sandbox, &s.Sandbox) != nil {
			return errors.New(`"sandbox" has neither VS Code's form nor Patchbay's`)
		}
	}
	return nil
}

// merged returns a new map with the members of both, where those of b win.
func merged(a, b map[string]config.Text) map[string]config.Text {
	m := map[string]config.Text{}
	maps.Copy(m, a)
	maps.Copy(m, b)
	return m
}

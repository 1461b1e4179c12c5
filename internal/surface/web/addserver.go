package web

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/operation"
)

// keysForEveryone is the answer to "whose key is it?" that leaves a key in the entry. Any other makes it the giver's own.
const keysForEveryone = "everyone"

func (d *dashboard) addServer(r request) (outcome, error) {
	incoming, err := readServers(r)
	if err != nil {
		return outcome{}, fault.Invalid.Errorf("%w", err)
	}
	if organizations := organizationsField(r); organizations != nil {
		for i := range incoming {
			incoming[i].Entry.Organizations = organizations
		}
	}
	ownKeys := r.field("keys") != keysForEveryone
	if r.field("kind") == "json" && ownKeys && can(r.Context(), access.Administer) {
		return d.importServers(r, incoming)
	}
	var names []string
	for _, in := range incoming {
		added, err := do(r, d.ops.Servers.Add, operation.NewServer{Name: in.Name, Entry: in.Entry, OwnKeys: ownKeys})
		if err != nil {
			return outcome{}, err
		}
		names = append(names, added.Name)
	}
	return outcome{Notice: "Added " + strings.Join(names, ", ") + pick(can(r.Context(), access.Administer), "", ", for an admin to approve")}, nil
}

// readServers returns the servers that the form describes.
func readServers(r request) (_ []servers.Incoming, err error) {
	in := servers.Incoming{Name: r.field("name")}
	switch r.field("kind") {
	case "json":
		return pastedServers(r.text("json"), in.Name)
	case "preset":
		p, err := preset.Find(r.field("preset"))
		if err != nil {
			return nil, err
		}
		in.Name = cmp.Or(in.Name, p.Name)
		in.Entry, err = p.For(in.Name, lines(r.text("directories"))...)
		in.Entry.Sandbox = readSandbox(r, &in.Entry)
		return []servers.Incoming{in}, err
	case "url":
		in.Entry.URL = r.field("url")
		in.Entry.Headers, err = headers(r.text("headers"))
	default:
		argv, err := splitCommand(r.field("command"))
		if err != nil {
			return nil, err
		}
		in.Entry.Command = argv[0]
		for _, arg := range argv[1:] {
			in.Entry.Args = append(in.Entry.Args, config.Text(arg))
		}
		in.Entry.Sandbox = readSandbox(r, &in.Entry)
		in.Entry.Env, err = pastedEnv(r.text("env"))
		return []servers.Incoming{in}, err
	}
	return []servers.Incoming{in}, err
}

const egressHelp = `host, *.host or host:port on each line, or "none". Leave this empty to allow the whole network.`

// readSandbox returns the sandbox that the form asks for, or nil. To grant something is to ask for one.
func readSandbox(r request, entry *config.Server) *config.Sandbox {
	read, write, egress := lines(r.text("read")), lines(r.text("write")), lines(r.text("egress"))
	if entry.Command == "" || r.field("sandbox") == "" && read == nil && write == nil && egress == nil {
		return nil
	}
	sandbox := preset.SandboxFor(entry)
	sandbox.Read = append(sandbox.Read, read...)
	sandbox.Write = append(sandbox.Write, write...)
	if egress != nil {
		sandbox.Egress = slices.DeleteFunc(egress, func(address string) bool { return address == "none" })
	}
	return sandbox
}

// lines returns the lines that are not blank, trimmed.
func lines(text string) (all []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			all = append(all, line)
		}
	}
	return all
}

// headers reads a name and a value from each line. Its error quotes none: they may be keys.
func headers(text string) (map[string]config.Text, error) {
	values := map[string]config.Text{}
	for _, line := range lines(text) {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, errors.New(`each header must have a name, then ":", then a value`)
		}
		values[strings.TrimSpace(name)] = config.Text(strings.TrimSpace(value))
	}
	return values, nil
}

// splitCommand splits at spaces outside quotes. A backslash is only itself, as in a Windows path.
func splitCommand(line string) (argv []string, err error) {
	var quote rune
	inWord := false
	for _, c := range line {
		if quote == 0 && unicode.IsSpace(c) {
			inWord = false
			continue
		}
		if !inWord {
			argv, inWord = append(argv, ""), true
		}
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		default:
			argv[len(argv)-1] += string(c)
		}
	}
	if quote != 0 || len(argv) == 0 {
		return nil, errors.New("the command is empty, or has a quote that is not closed")
	}
	return argv, nil
}

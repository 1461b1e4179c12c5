// Package sources finds a project's context: its instruction files, its skills
// and the MCP servers that it declares. It owns the list of places to look,
// resolves them into versioned snapshots, and watches them for changes.
package sources

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// The caps on a snapshot. A resource past one stays listed, without content.
const (
	MaxResourceBytes = 64 << 10
	MaxSnapshotBytes = 2 << 20
	MaxResources     = 500

	// maxListed bounds even the listing of what the caps excluded.
	maxListed = 4 * MaxResources
)

// MaxDocumentBytes caps what is loaded on demand, which [Snapshot.Read] gives in pages.
const MaxDocumentBytes = 1 << 20

// A Trigger says when an instruction file or a skill is loaded.
type Trigger string

// The triggers.
const (
	// Always is for what a model is given before it starts.
	Always Trigger = "always"
	// ByPath is for what applies to certain files: see [Resource.Governs].
	ByPath Trigger = "path"
	// ByDescription is for what a model chooses by its description.
	ByDescription Trigger = "description"
	// Manual is for what only a person may ask for.
	Manual Trigger = "manual"
)

// Kind says what a resource is.
type Kind string

// The kinds of resource.
const (
	InstructionFile Kind = "instruction_file"
	Skill           Kind = "skill"
	MCPConfig       Kind = "mcp_config"
	MCPServer       Kind = "mcp_server"
)

// Status says whether a resource can be used.
type Status string

// The statuses. Each but OK comes with a message in [Resource.Error].
const (
	OK         Status = "ok"
	Oversize   Status = "oversize"
	Unreadable Status = "unreadable"
	Invalid    Status = "invalid"
	Excluded   Status = "excluded"
)

// A Resource is one piece of context.
type Resource struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// Source is the file that it was read from.
	Source string `json:"source"`
	// SourcePath is the [Source] that led to the file.
	SourcePath  string `json:"source_path"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	ContentHash string `json:"content_hash,omitempty"`
	Size        int64  `json:"size"`
	Status      Status `json:"status"`
	Error       string `json:"error,omitempty"`

	Trigger Trigger `json:"trigger,omitempty"`
	// Scope is the folder that a nested instruction file governs, relative to the working directory.
	Scope string `json:"scope,omitempty"`
	// Globs are the files that a rule applies to, relative to GlobRoot.
	Globs    []string `json:"globs,omitempty"`
	GlobRoot string   `json:"glob_root,omitempty"`
	// Content is the text of an instruction file that always applies, or the body
	// of a skill that there is room for. [Snapshot.Read] gives any other.
	Content string `json:"content,omitempty"`
	// Tools are the tools of a running server.
	Tools []Tool `json:"tools,omitempty"`

	target string // Source with its links resolved
	// A lower rank comes first, and wins when two names clash.
	rank int
	// entry is a server's declaration, which may hold secrets.
	entry []byte
	// hasFrontMatter says that the file starts with some that is no part of its text.
	hasFrontMatter bool
}

// A Snapshot is the context at one moment. It is never modified.
type Snapshot struct {
	// Version rises by one whenever anything else in the snapshot changes.
	Version uint64 `json:"version"`
	// AggregateHash covers every resource but the servers, so that a server's
	// reconnecting is no change of context.
	AggregateHash string     `json:"aggregate_hash"`
	Resources     []Resource `json:"resources"`
	// PayloadBytes is what counts towards [MaxSnapshotBytes].
	PayloadBytes int64 `json:"payload_bytes"`
	// Error says what could not even be listed.
	Error string `json:"error,omitempty"`
}

// Path names an instruction file by its path from the working directory, and a skill by its name.
func (r *Resource) Path() string { return path.Join(r.Scope, r.Name) }

func (r *Resource) fail(status Status, format string, args ...any) {
	r.Status, r.Error = status, fmt.Sprintf(format, args...)
	r.Content, r.Tools = "", nil
}

// group orders resources so that the caps cut the least important first.
func (r *Resource) group() int {
	if r.Kind == InstructionFile && r.Trigger != Always {
		return 4
	}
	return slices.Index([]Kind{InstructionFile, MCPConfig, Skill, MCPServer}, r.Kind)
}

// assemble turns what a scan found, in any order, into an unversioned snapshot.
func assemble(found []Resource, problem string) *Snapshot {
	found = slices.SortedFunc(slices.Values(found), func(a, b Resource) int {
		return cmp.Or(cmp.Compare(a.group(), b.group()), cmp.Compare(a.rank, b.rank), cmp.Compare(a.ID, b.ID))
	})
	type key struct {
		kind         Kind
		target, name string
	}
	var (
		snap    = &Snapshot{Resources: []Resource{}, Error: problem}
		seen    = map[key]bool{}
		winners = map[key]string{}
		hashed  []string
	)
	for _, r := range found {
		alias := key{kind: r.Kind, target: cmp.Or(r.target, r.Source)}
		if r.Kind == MCPServer {
			alias.name = r.Name
		}
		// A file that is loaded on demand is listed for each set of paths that
		// it serves, unless it is always loaded anyway.
		isAlwaysLoaded := seen[alias]
		if r.Kind == InstructionFile && r.Trigger != Always {
			alias.name = fmt.Sprint(r.Trigger, r.Scope, r.Globs)
		}
		if isAlwaysLoaded || seen[alias] {
			continue
		}
		// An AGENTS.md that is overridden still counts where it is imported, or linked to.
		seen[alias] = r.Kind != InstructionFile || r.Status != Excluded
		if len(snap.Resources) == maxListed {
			snap.Error = fmt.Sprintf("only the first %d resources are listed; remove a source", maxListed)
			break
		}

		// A server keeps its name while it is down.
		if r.Kind == Skill && r.Status == OK || r.entry != nil {
			name := key{kind: r.Kind, name: r.Name}
			if winner, taken := winners[name]; taken {
				r.fail(Excluded, "%s has the same name and takes precedence", winner)
			} else {
				winners[name] = r.Source
			}
		}
		switch payload := int64(len(r.Content)); {
		case len(snap.Resources) >= MaxResources:
			r.fail(Excluded, "a snapshot holds at most %d resources", MaxResources)
		case snap.PayloadBytes+payload > MaxSnapshotBytes && r.Kind == Skill:
			r.Content = ""
		case snap.PayloadBytes+payload > MaxSnapshotBytes:
			r.fail(Excluded, "a snapshot holds at most %d MiB", MaxSnapshotBytes>>20)
		default:
			snap.PayloadBytes += payload
		}
		snap.Resources = append(snap.Resources, r)
		if r.Kind != MCPServer {
			hashed = append(hashed, r.ID, r.ContentHash, string(r.Status))
		}
	}
	snap.capTools()
	snap.AggregateHash = hashFields(hashed...)
	return snap
}

// capTools gives servers the room that the files left, so that no server's
// tools can push a file out and move the aggregate hash.
func (s *Snapshot) capTools() {
	for i := range s.Resources {
		switch r := &s.Resources[i]; {
		case len(r.Tools) == 0:
		case s.PayloadBytes+r.Size > MaxSnapshotBytes:
			r.fail(Oversize, "its tools do not fit in the snapshot's %d MiB", MaxSnapshotBytes>>20)
		default:
			s.PayloadBytes += r.Size
		}
	}
}

// digest is equal for snapshots that differ only in their version.
func (s *Snapshot) digest() string {
	fields := []string{s.Error}
	for _, r := range s.Resources {
		fields = append(fields, r.ID, r.ContentHash, string(r.Status), r.Error, strconv.FormatInt(r.Size, 10), r.SourcePath, r.Scope, r.target)
		fields = append(fields, string(r.Trigger), strings.Join(r.Globs, "\n"))
	}
	return hashFields(fields...)
}

// hashFields prefixes each field with its length, so that no two lists collide.
func hashFields(fields ...string) string {
	h := sha256.New()
	for _, f := range fields {
		h.Write(binary.BigEndian.AppendUint64(nil, uint64(len(f))))
		h.Write([]byte(f))
	}
	return hex.EncodeToString(h.Sum(nil))
}

func hashText(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

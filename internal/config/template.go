package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/patchbay/patchbay/internal/base/hostlist"
	"github.com/patchbay/patchbay/internal/base/spell"
)

// A Template says how to make a workspace.
type Template struct {
	Description string `json:"description,omitempty"`
	// Organization is the name of the one whose members may use the template.
	Organization string `json:"organization,omitempty"`
	Driver       string `json:"driver,omitempty"`
	// Repo and Ref give way to parameters of the same names.
	Repo string `json:"repo,omitempty"`
	Ref  string `json:"ref,omitempty"`
	// Copy lists the paths and globs of files that git ignores, such as .env, to bring from a repository on the daemon's machine.
	Copy []string `json:"copy,omitempty"`
	// Caches are named directories that one user's workspaces of this template and repository share.
	Caches map[string]CachePlace `json:"caches,omitempty"`
	// Setup is a shell script that runs once, after the clone.
	Setup      string               `json:"setup,omitempty"`
	Env        map[string]Text      `json:"env,omitempty"`
	Parameters map[string]Parameter `json:"parameters,omitempty"`
	// IdleStop is how long the workspace may go unused; zero is for ever.
	IdleStop Duration `json:"idleStop,omitzero"`

	// Read lists more host paths that a local workspace may read.
	Read []string `json:"read,omitempty"`

	// Egress lists the addresses that a local workspace may reach. If it is nil,
	// the workspace has the host's network, and if it is empty, none.
	Egress []string `json:"egress,omitzero"`
	// Processes limits a local workspace's processes and threads.
	Processes int `json:"processes,omitzero"`

	// The settings of a container. A pod takes Image, CPUs and Memory, and a local workspace the last two.
	Image   string  `json:"image,omitempty"`
	Engine  string  `json:"engine,omitempty"`
	CPUs    float64 `json:"cpus,omitzero"`
	Memory  Size    `json:"memory,omitzero"`
	Network string  `json:"network,omitempty"`

	// The size and class of a pod's volume, and what to add to its spec.
	Storage      Size            `json:"storage,omitzero"`
	StorageClass string          `json:"storageClass,omitempty"`
	Pod          json.RawMessage `json:"pod,omitzero"`
}

// A Parameter is a value that is chosen when a workspace is created. One
// without a default is required.
type Parameter struct {
	// Type is string (the default), number or boolean.
	Type        string `json:"type,omitempty"`
	Description string `json:"description,omitempty"`
	Default     *Text  `json:"default,omitzero"`
	// Options are the only values allowed, if there are any.
	Options []Text `json:"options,omitempty"`
}

// These are the lowest limits under which a local workspace can run commands.
const (
	leastProcesses = 32
	leastMemory    = 32 << 20
)

// Drivers are the values that a template's Driver may have. The first is the default.
var Drivers = []string{"local", "container", "kubernetes"}

// BuiltinTemplates returns the templates that every installation has.
func BuiltinTemplates() map[string]Template {
	return map[string]Template{
		"scratch": {Description: "An empty directory."},
		"git": {Description: "A clone of a git repository, on a branch of its own.", Caches: usualCaches(), Parameters: map[string]Parameter{
			"repo":  {Description: "The repository's URL or path."},
			"ref":   {Description: "The branch, tag or commit to start from; by default the repository's HEAD.", Default: new(Text)},
			"dirty": {Description: "Bring the uncommitted changes of a repository on the daemon's machine.", Type: "boolean", Default: new(Text("false"))},
		}},
	}
}

// ParseTemplate reads one template, written as in the configuration file. Unlike
// there, a misspelt key is an error: nothing would show the warning later.
func ParseTemplate(path string, data []byte) (Template, error) {
	var t Template
	doc, err := parseDocument(path, data)
	if err != nil {
		return t, err
	}
	if len(bytes.TrimSpace(doc.text)) == 0 {
		return t, fmt.Errorf("%s is empty", path)
	}
	if err := doc.decode(&t); err != nil {
		return t, err
	}
	warnings := doc.misspellings(&doc.root, reflect.TypeFor[Template]())
	if len(warnings) > 0 {
		return t, errors.New(strings.Join(warnings, "\n"))
	}
	return t, nil
}

// Check reports what is wrong with a template of this name.
func (t *Template) Check(name string) error {
	slug, err := Slug(name)
	if err != nil || slug != name {
		return fmt.Errorf("the template name %q must be 1 to 63 of a-z, 0-9 and inner hyphens", name)
	}
	_, builtin := BuiltinTemplates()[name]
	local := t.Driver == "" || t.Driver == "local"
	switch {
	case builtin:
		return fmt.Errorf("the template %q is built in; choose another name", name)
	case !local && !slices.Contains(Drivers, t.Driver):
		return fmt.Errorf("the driver %q is not one of %s%s", t.Driver, strings.Join(Drivers, ", "), spell.Hint(t.Driver, slices.Values(Drivers)))
	case t.Driver != "kubernetes" && (t.Storage != 0 || t.StorageClass != "" || t.Pod != nil):
		return errors.New(`storage, storageClass and pod need "driver": "kubernetes"`)
	case t.Driver == "kubernetes" && (t.Engine != "" || t.Network != ""):
		return errors.New("engine and network apply only to the container driver")
	case t.Pod != nil && !bytes.HasPrefix(t.Pod, []byte("{")):
		return errors.New("pod must be an object with members of a pod's spec")
	case local && (t.Image != "" || t.Engine != "" || t.Network != ""):
		return errors.New(`image, engine and network need "driver": "container"`)
	case !local && (t.Image == "" || strings.HasPrefix(t.Image, "-")):
		return fmt.Errorf("the driver %s needs the name of an image", t.Driver)
	case !local && len(t.Read) > 0:
		return errors.New("read applies only to the local driver")
	case !local && (t.Egress != nil || t.Processes != 0):
		return errors.New("egress and processes apply only to the local driver")
	case t.Processes != 0 && t.Processes < leastProcesses:
		return fmt.Errorf("processes must be at least %d, because it counts threads, those of the workspace's agent too", leastProcesses)
	case local && t.Memory != 0 && t.Memory < leastMemory:
		return errors.New(`memory must be at least "32MiB", because the workspace's agent counts towards it`)
	case t.Engine != "" && t.Engine != "docker" && t.Engine != "podman":
		return fmt.Errorf("the engine %q is not docker or podman", t.Engine)
	case t.CPUs < 0:
		return errors.New("cpus must be above zero")
	}
	for _, name := range t.Copy {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("copy has %q; write each file as a path inside the repository, such as .env", name)
		}
	}
	if err := checkCaches(t.Caches); err != nil {
		return err
	}
	if _, err := hostlist.Parse(t.Egress); err != nil {
		return fmt.Errorf("egress: %w", err)
	}
	for _, variable := range slices.Sorted(maps.Keys(t.Env)) {
		if !isName(variable) {
			return fmt.Errorf("%q is not a name for an environment variable", variable)
		}
	}
	for _, parameter := range slices.Sorted(maps.Keys(t.Parameters)) {
		if !isName(parameter) || parameter != strings.ToLower(parameter) {
			return fmt.Errorf("the parameter name %q must be made of a-z, 0-9 and underscores", parameter)
		}
		if err := t.Parameters[parameter].check(); err != nil {
			return fmt.Errorf("parameter %s: %w", parameter, err)
		}
	}
	return nil
}

func (p Parameter) check() error {
	if !slices.Contains([]string{"", "string", "number", "boolean"}, p.Type) {
		return fmt.Errorf("the type %q is not string, number or boolean", p.Type)
	}
	if p.Default != nil {
		return p.Accept(*p.Default)
	}
	return nil
}

// Accept reports why value does not suit the parameter.
func (p Parameter) Accept(value Text) error {
	n, notNumber := strconv.ParseFloat(string(value), 64)
	switch {
	case strings.ContainsRune(string(value), 0):
		return errors.New("the value holds a NUL character")
	case p.Type == "number" && (notNumber != nil || math.IsNaN(n) || math.IsInf(n, 0)):
		return fmt.Errorf("%q is not a number", value)
	case p.Type == "boolean" && value != "true" && value != "false":
		return fmt.Errorf("%q is not true or false", value)
	case len(p.Options) > 0 && !slices.Contains(p.Options, value):
		return fmt.Errorf("%q is not one of %q", value, p.Options)
	}
	return nil
}

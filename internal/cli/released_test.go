//go:build unix

package cli

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
)

var release = flag.Bool("release", false, "add what this version has to testdata/released")

// TestNothingReleasedIsTakenAway compares each surface with its golden copy,
// to which it may only have added.
func TestNothingReleasedIsTakenAway(t *testing.T) {
	d := startDaemonFor(t, "{}")
	var openAPI json.RawMessage
	d.API("GET /openapi.json", "", &openAPI)
	m := d.Modern("/mcp/all")
	var protos []wire.Raw
	protoregistry.GlobalFiles.RangeFilesByPackage("patchbay.agent.v1", func(file protoreflect.FileDescriptor) bool {
		data, _ := protojson.Marshal(protodesc.ToFileDescriptorProto(file))
		protos = append(protos, data)
		return true
	})
	slices.SortFunc(protos, func(a, b wire.Raw) int {
		return strings.Compare(string(wire.Get(a, "name")), string(wire.Get(b, "name")))
	})
	for name, surface := range map[string]wire.Raw{
		"openapi.json": wire.Split(wire.Raw(openAPI)).Without("info").Raw(),
		"proto.json":   wire.Array(protos...),
		"tools.json":   m.Result(wire.ListTools, "{}").Get("tools"),
		"prompts.json": m.Result(wire.ListPrompts, "{}").Get("prompts"),
		"flags.json":   wire.Marshal(flagsOf((&app{}).root())),
		"config.json":  wire.Marshal(keysOf(reflect.TypeFor[config.Config]())),
	} {
		checkAgainstGolden(t, filepath.Join("testdata/released", name), surface)
	}
}

// checkAgainstGolden checks that current has every fact of a golden file. With -release it
// then becomes that file, so not even that can take anything away.
func checkAgainstGolden(t *testing.T, golden string, current wire.Raw) {
	t.Helper()
	released, err := os.ReadFile(golden)
	if err != nil && !*release {
		t.Fatal(err)
	}
	for _, problem := range breakingChanges(released, current) {
		t.Errorf("%s: %s", golden, problem)
	}
	if *release && !t.Failed() {
		if err := os.WriteFile(golden, []byte(indented(current)+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// breakingChanges lists what would break a program written against released.
func breakingChanges(released, current wire.Raw) (problems []string) {
	before, now := map[string]bool{}, map[string]bool{}
	collect("", released, before)
	collect("", current, now)
	for _, fact := range slices.Sorted(maps.Keys(before)) {
		if !now[fact] && !strings.Contains(fact, "/inputSchema/required=") {
			problems = append(problems, "gone or changed: "+fact)
		}
	}
	for fact := range now {
		if tool, _, input := strings.Cut(fact, "/inputSchema/required="); input && before[tool] && !before[fact] {
			problems = append(problems, "newly required: "+fact)
		}
	}
	return problems
}

// collect notes each path and value in a document, except its prose. A list is
// a set, whose objects are known by their id or name.
func collect(path string, value wire.Raw, facts map[string]bool) {
	switch value.Kind() {
	case '{':
		facts[path] = true
		for _, m := range wire.Split(value) {
			if prose := slices.Contains([]string{"description", "summary", "title"}, m.Name()); !prose || m.Value.Kind() != '"' {
				collect(path+"/"+m.Name(), m.Value, facts)
			}
		}
	case '[':
		for element := range wire.Elements(value) {
			collect(path+string(wire.Get(element, "id"))+string(wire.Get(element, "name")), element, facts)
		}
	case '"':
		facts[path+"="+wire.String(value)] = true
	case '0', 't', 'f':
		facts[path+"="+string(value)] = true
	}
}

func TestARemovalIsNoticedAndAnAdditionIsNot(t *testing.T) {
	const released = `[{"name":"a","description":"old","inputSchema":{"properties":{"x":{"enum":[1,2]}},"required":["x"]}}]`
	for current, want := range map[string]int{
		`[{"name":"b"},{"name":"a","description":"new","inputSchema":{"properties":{"y":{},"x":{"enum":[3,2,1]}}}}]`: 0,
		`[{"name":"a","inputSchema":{"properties":{"x":{"enum":[1]}},"required":["x"]}}]`:                            1,
		`[{"name":"a","inputSchema":{"properties":{"x":{"enum":[1,2]}},"required":["x","y"]}}]`:                      1,
	} {
		if problems := breakingChanges(wire.Raw(released), wire.Raw(current)); len(problems) != want {
			t.Errorf("%s: %q", current, problems)
		}
	}
}

// flagsOf returns the flags of each command, with their short forms and types.
func flagsOf(cmd *cobra.Command) map[string][]string {
	flags := []string{}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		flags = append(flags, fmt.Sprintf("--%s %s", f.Name, f.Value.Type()))
		if f.Shorthand != "" {
			flags = append(flags, fmt.Sprintf("-%s is --%s", f.Shorthand, f.Name))
		}
	})
	commands := map[string][]string{cmd.CommandPath(): append([]string{"exists"}, flags...)}
	for _, sub := range cmd.Commands() {
		maps.Copy(commands, flagsOf(sub))
	}
	return commands
}

// keysOf returns the paths of the keys that a configuration type has.
func keysOf(t reflect.Type) (keys []string) {
	for t.Kind() == reflect.Map || t.Kind() == reflect.Slice || t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			keys = append(keys, name)
			for _, key := range keysOf(field.Type) {
				keys = append(keys, name+"."+key)
			}
		}
	}
	return keys
}

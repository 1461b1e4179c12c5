package llm

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// Claude refuses a whole request if one tool has an argument with a name such as
// $filter or page[size]. The model is offered another name for it, and the
// transcript and the tool only ever see the real one.

var (
	validArgument  = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)
	notInArguments = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
)

// A renaming pairs an argument's real name with the one that the model is offered.
type renaming struct{ real, offered string }

// withValidNames returns an object's schema with a valid name for each property.
func withValidNames(schema wire.Raw) (wire.Raw, []renaming) {
	properties := wire.Split(wire.Get(schema, "properties"))
	taken := map[string]bool{}
	for _, property := range properties {
		taken[property.Name()] = true
	}
	var renamings []renaming
	for i, property := range properties {
		name := property.Name()
		if validArgument.MatchString(name) {
			continue
		}
		stem := fmt.Sprintf("%.56s", notInArguments.ReplaceAllString(name, "_"))
		stem = cmp.Or(strings.Trim(stem, "_"), "argument")
		offered := stem
		for n := 2; taken[offered]; n++ {
			offered = fmt.Sprint(stem, "_", n)
		}
		taken[offered] = true
		renamings = append(renamings, renaming{real: name, offered: offered})

		// Names such as "date<" and "date>" differ only in what was replaced.
		value := property.Value
		if value.Kind() == '{' {
			description := strings.TrimSpace(fmt.Sprintf("Stands for %q. %s", name, wire.String(wire.Get(value, "description"))))
			value = wire.Split(value).With("description", wire.Quote(description)).Raw()
		}
		properties[i] = wire.Field(offered, value)
	}
	if renamings == nil {
		return schema, nil
	}
	members := wire.Split(schema).With("properties", properties.Raw())
	if required := slices.Collect(wire.Elements(members.Get("required"))); required != nil {
		for i, name := range required {
			required[i] = wire.Quote(offeredName(renamings, wire.String(name)))
		}
		members = members.With("required", wire.Array(required...))
	}
	return members.Raw(), renamings
}

func offeredName(renamings []renaming, name string) string {
	if i := slices.IndexFunc(renamings, func(r renaming) bool { return r.real == name }); i >= 0 {
		return renamings[i].offered
	}
	return name
}

func realName(renamings []renaming, name string) string {
	if i := slices.IndexFunc(renamings, func(r renaming) bool { return r.offered == name }); i >= 0 {
		return renamings[i].real
	}
	return name
}

// restoreNames gives the arguments of a reply's calls their real names.
func restoreNames(calls []Call, tools []Tool) { renameArguments(calls, tools, realName) }

// withOfferedNames returns a conversation whose calls are as the model wrote them.
func withOfferedNames(messages []Message, tools []Tool) []Message {
	if !slices.ContainsFunc(tools, func(t Tool) bool { return t.renamings != nil }) {
		return messages
	}
	messages = slices.Clone(messages)
	for i := range messages {
		messages[i].Calls = slices.Clone(messages[i].Calls)
		renameArguments(messages[i].Calls, tools, offeredName)
	}
	return messages
}

func renameArguments(calls []Call, tools []Tool, rename func([]renaming, string) string) {
	for i, call := range calls {
		tool := slices.IndexFunc(tools, func(t Tool) bool { return t.renamings != nil && t.Name == call.Name })
		if tool < 0 {
			continue
		}
		args, ok := call.Object()
		if !ok {
			continue
		}
		members := wire.Split(args)
		for j, member := range members {
			members[j] = wire.Field(rename(tools[tool].renamings, member.Name()), member.Value)
		}
		calls[i].Arguments = string(members.Raw())
	}
}

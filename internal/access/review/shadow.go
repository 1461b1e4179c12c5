package review

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A ToolName is a server's own name for one of its tools.
type ToolName struct{ Server, Tool string }

// maxCoincidences is how many names two servers may share before they count as
// two of a kind, such as one product run for two accounts.
const maxCoincidences = 2

// Shadowing takes each server's tool names, and finds the tools that a model
// could take for another server's: one that bears that server's prefix, and
// one that has the name of that server's action.
func Shadowing(tools map[string][]string) map[ToolName]Finding {
	found := map[ToolName]Finding{}
	owners := map[string][]ToolName{}
	for _, server := range slices.Sorted(maps.Keys(tools)) {
		for _, tool := range tools[server] {
			name := normalize(tool)
			owners[name] = append(owners[name], ToolName{Server: server, Tool: tool})
			if prefix, _, ok := strings.Cut(name, "__"); ok && prefix != server && tools[prefix] != nil {
				message := fmt.Sprintf("is named as if it belonged to the server %q", prefix)
				found[ToolName{Server: server, Tool: tool}] = Finding{Check: "shadowing", Message: message}
			}
		}
	}
	namesInCommon := map[[2]string]int{}
	for _, same := range owners {
		for _, a := range same {
			for _, b := range same {
				namesInCommon[[2]string{a.Server, b.Server}]++
			}
		}
	}
	for name, same := range owners {
		if isCommonName(name) {
			continue
		}
		for _, a := range same {
			for _, b := range same {
				if a.Server != b.Server && namesInCommon[[2]string{a.Server, b.Server}] <= maxCoincidences {
					found[a] = Finding{Check: "shadowing", Message: fmt.Sprintf("has the same name as a tool of the server %q", b.Server)}
					break
				}
			}
		}
	}
	return found
}

// isCommonName reports whether any server might choose this name: a single
// word, or a look-up.
func isCommonName(name string) bool {
	i := strings.IndexAny(name, "_-.")
	return i < 0 || slices.Contains([]string{"get", "list", "search"}, name[:i])
}

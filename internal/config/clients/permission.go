package clients

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wildcard"
	"github.com/patchbay/patchbay/internal/config"
)

// A verdict is what a client does with a call.
type verdict int

const (
	allow verdict = iota
	ask
	deny
)

// verdictOf reads one of a client's words for a verdict. A word that it does not
// know is an error, since it may have been meant as a refusal.
func verdictOf(word string, words map[string]verdict) (verdict, error) {
	v, isKnown := words[word]
	if !isKnown {
		return deny, fmt.Errorf("%q is not one of %s", word, strings.Join(slices.Sorted(maps.Keys(words)), ", "))
	}
	return v, nil
}

// A permission is one of a client's rules, as far as it concerns one server.
type permission struct {
	verdict verdict
	// tools is a pattern of the server's own names.
	tools string
	// source is where the rule stands. It is zero for a rule in the entry itself.
	source settingsFile
	// rank orders the rules before the order of the files does.
	rank int
	// overrides is set if the rule lifts earlier refusals. In most clients nothing does.
	overrides bool
	// conditional is set if it holds only for some arguments, agents or modes.
	conditional bool
	// general is set if it covers Patchbay's own tools too, so that the client
	// also applies it to a call through call_tool_*.
	general bool
	// restate returns the rules that say the same of the tools' new names.
	restate func(destination) []addition
}

// addNamedRule records a rule that names tools by a pattern of the client's
// full names for them, if that fits any tool of the server. write returns the
// same rule for another full name. If exact is set, those names have no wildcards.
func (e *Entry) addNamedRule(rule permission, pattern string, exact bool, write func(name string) addition) {
	prefix := e.dialect.toolPrefix
	rule.general = wildcard.Match(pattern, prefix(config.Self)+"call_tool_destructive")
	for _, tools := range afterPrefix(pattern, prefix(e.Name)) {
		if rule.verdict != allow {
			tools = strings.ReplaceAll(tools, "?", "*") // Patchbay's patterns have no wildcard for one character.
		}
		rule.tools = tools
		rule.restate = func(to destination) (additions []addition) {
			for _, name := range to.namesFor(tools, exact) {
				name = prefix(to.entryName()) + name
				if !wildcard.Match(pattern, name) {
					additions = append(additions, write(name))
				}
			}
			return additions
		}
		e.permissions = append(e.permissions, rule)
	}
}

// afterPrefix returns the patterns that the rest of a name must fit, for a name
// that starts with prefix to fit pattern. For "mcp__*__delete" and "mcp__db__"
// they are "*__delete" and "delete".
func afterPrefix(pattern, prefix string) []string {
	switch {
	case pattern == "":
		return nil
	case prefix == "":
		return []string{pattern}
	case pattern[0] == '*':
		// The star takes the first character of the prefix, or it takes none.
		return appendNew(afterPrefix(pattern, prefix[1:]), afterPrefix(pattern[1:], prefix)...)
	case pattern[0] == '?' || pattern[0] == prefix[0]:
		return afterPrefix(pattern[1:], prefix[1:])
	}
	return nil
}

// applyPermissions turns the client's rules into the entry's lists of tools.
// An entry has one set of lists for all projects, so what any project refuses
// is refused in all, unless that is the whole server.
func (e *Entry) applyPermissions() {
	slices.SortStableFunc(e.permissions, func(a, b permission) int { return cmp.Compare(a.rank, b.rank) })
	s := &e.Server
	restrict(s, e.toolsIn(e.project))
	for _, rule := range e.permissions {
		project := rule.source.project
		if project == "" || project == e.project || !e.usedIn(project) {
			continue
		}
		there := e.toolsIn(project)
		switch {
		case offersNothing(there) && !offersNothing(*s):
			s.ExceptProjects = appendNew(s.ExceptProjects, project)
		case restrict(s, there):
			e.note("the tools that the settings of %s refuse are refused in every project", project)
		}
	}
	for i, rule := range e.permissions {
		isOverridden := slices.ContainsFunc(e.permissions[i+1:], func(later permission) bool {
			isAsWide := !later.conditional && (later.source.project == "" || later.source.project == rule.source.project)
			return later.verdict == deny && isAsWide && wildcard.Match(later.tools, rule.tools)
		})
		if rule.overrides && rule.verdict != deny && !rule.general && !isOverridden && config.MatchesTool(s.HiddenTools, rule.tools) {
			e.noteNeeded("the exception for %q in %s, so that stays refused", rule.tools, cmp.Or(rule.source.path, e.File.Path))
		}
		if rule.source.managed && !rule.general && (rule.verdict == ask || rule.conditional) {
			e.noteNeeded("the rule for %q in %s, which only an administrator can write for the new names", rule.tools, rule.source.path)
		}
	}
}

// toolsIn returns the lists of tools that the rules come to in a project, or
// outside any if that is "".
func (e *Entry) toolsIn(project string) config.Server {
	var lists config.Server
	for _, rule := range e.permissions {
		if rule.source.project != "" && rule.source.project != project {
			continue
		}
		switch {
		case rule.conditional:
		case rule.verdict == deny && rule.tools == "*" && rule.overrides:
			lists.OnlyTools, lists.HiddenTools = []string{}, nil
		case rule.verdict == deny:
			lists.HiddenTools = appendNew(lists.HiddenTools, rule.tools)
		case rule.overrides:
			liftRefusals(&lists, rule.tools)
		}
		// The client goes on deciding these calls, so it has to see each tool's name.
		if !rule.general && (rule.verdict == ask || rule.verdict == deny && rule.conditional) {
			lists.ConfirmTools = appendNew(lists.ConfirmTools, rule.tools)
		}
	}
	if lists.OnlyTools != nil && len(lists.OnlyTools) == 0 {
		lists.OnlyTools, lists.HiddenTools = nil, []string{"*"}
	}
	return lists
}

func liftRefusals(lists *config.Server, tools string) {
	lists.HiddenTools = slices.DeleteFunc(lists.HiddenTools, func(hidden string) bool { return wildcard.Match(tools, hidden) })
	switch {
	case tools == "*":
		lists.OnlyTools = nil
	case lists.OnlyTools != nil:
		lists.OnlyTools = appendNew(lists.OnlyTools, tools)
	}
}

func offersNothing(s config.Server) bool { return slices.Contains(s.HiddenTools, "*") }

// restrict makes s at least as strict about its tools as other is. It reports
// whether s now refuses more than it did.
func restrict(s *config.Server, other config.Server) bool {
	only := commonTools(s.OnlyTools, other.OnlyTools)
	hidden := appendUncovered(s.HiddenTools, other.HiddenTools)
	refusesMore := len(hidden) > len(s.HiddenTools) || (only == nil) != (s.OnlyTools == nil) || !slices.Equal(only, s.OnlyTools)
	s.OnlyTools, s.HiddenTools = only, hidden
	s.ConfirmTools = appendUncovered(s.ConfirmTools, other.ConfirmTools)
	return refusesMore
}

// appendUncovered appends the patterns that fit more than those in the list do.
func appendUncovered(list, patterns []string) []string {
	for _, pattern := range patterns {
		if !config.MatchesTool(list, pattern) {
			list = appendNew(list, pattern)
		}
	}
	return list
}

// commonTools returns patterns for the tools that both lists allow, where nil
// allows all. Two patterns that only overlap leave nothing, which is the safe side.
func commonTools(a, b []string) []string {
	if a == nil {
		return b
	}
	if b == nil {
		return a
	}
	common := []string{}
	for _, pattern := range slices.Concat(a, b) {
		if config.MatchesTool(a, pattern) && config.MatchesTool(b, pattern) {
			common = appendNew(common, pattern)
		}
	}
	return common
}

package sources

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	keyLine     = regexp.MustCompile(`^["']?(\w[\w. -]*?)["']?[ \t]*:([^/].*|$)`)
	blockHeader = regexp.MustCompile(`^[|>][-+0-9]*$`)
)

// frontMatter holds the lines of each value, by its key in lower case. Much front
// matter is not quite YAML, so each value is read by itself, and a fault in any
// other does not matter.
type frontMatter map[string][]string

// splitFrontMatter returns the front matter of a skill or a rule, and its body.
func splitFrontMatter(text string) (meta frontMatter, body string, err error) {
	lines := strings.Split(strings.TrimLeft(text, " \t\n"), "\n")
	if strings.TrimSpace(lines[0]) != "---" {
		return nil, "", errors.New(`it must start with front matter: "---", "name:", "description:" and "---", each on a line`)
	}
	end := 1 + slices.IndexFunc(lines[1:], func(line string) bool { return strings.TrimRight(line, " \t") == "---" })
	if end == 0 {
		return nil, "", errors.New(`its front matter has no closing "---" line`)
	}
	written := frontMatter{}
	key, indent := "", ""
	for _, line := range lines[1:end] {
		if key == "" { // All of it may be indented.
			indent = line[:len(line)-len(strings.TrimLeft(line, " \t"))]
		}
		if m := keyLine.FindStringSubmatch(strings.TrimPrefix(line, indent)); m != nil {
			key = strings.ToLower(m[1])
			written[key] = []string{m[2]}
		} else if strings.IndexAny(line, " \t-") == 0 || key == "description" && !strings.HasPrefix(line, "#") {
			written[key] = append(written[key], line)
		}
	}
	return written, strings.TrimSpace(strings.Join(lines[end+1:], "\n")), nil
}

// text returns a value as a string, which is empty if there is none.
func (m frontMatter) text(key string) (string, error) {
	value, err := readValue(m[key])
	if err != nil {
		return "", fmt.Errorf("its %s %w", key, err)
	}
	return strings.TrimSpace(value), nil
}

func (m frontMatter) isTrue(key string) bool {
	value, _ := m.text(key) // A faulty value is not true.
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(value))
}

// listItem is one glob among several. A comma inside braces does not end it.
var listItem = regexp.MustCompile(`(?:\{[^}]*\}|[^,\n])+`)

// list returns the items of a value that is a YAML list of either form, or a string
// with commas. Cursor writes globs without quotes, which YAML would take for aliases.
func (m frontMatter) list(key string) (items []string) {
	var lines []string
	for _, line := range m[key] {
		lines = append(lines, strings.TrimPrefix(cutComment(line), "- "))
	}
	value := strings.TrimSpace(strings.Join(lines, "\n"))
	if strings.HasPrefix(value, "[") && strings.HasSuffix(value, "]") {
		value = value[1 : len(value)-1]
	}
	for _, item := range listItem.FindAllString(value, -1) {
		if item = strings.Trim(item, " \t\"'"); item != "" && item != "null" {
			items = append(items, item)
		}
	}
	return items
}

// readValue reads the lines of one value. Only a quoted one is left to YAML,
// which would refuse prose or cut it short: "Use when: ...", "fixes #12".
func readValue(lines []string) (string, error) {
	if len(lines) > 0 && blockHeader.MatchString(cutComment(lines[0])) {
		return strings.Join(lines[1:], "\n"), nil
	}
	var words []string
	for _, line := range lines {
		words = append(words, cutComment(line))
	}
	prose := strings.TrimSpace(strings.Join(words, " "))
	if prose == "" || prose[0] != '"' && prose[0] != '\'' {
		return prose, nil
	}
	var quoted struct{ Value string }
	switch quote := prose[:1]; {
	case yaml.Unmarshal([]byte("value: "+strings.Join(lines, "\n ")), &quoted) == nil:
		return quoted.Value, nil
	case !strings.Contains(prose[1:], quote):
		return "", errors.New("has no closing quote")
	case strings.HasSuffix(prose, quote): // It is quoted, with quotes or backslashes left unescaped.
		return prose[1 : len(prose)-1], nil
	}
	return prose, nil // It is prose that only opens with a quotation.
}

// cutComment drops "# a comment" from a line, and keeps "#12".
func cutComment(line string) string {
	line, _, _ = strings.Cut(" "+line+" ", " # ")
	return strings.TrimSpace(line)
}

package clients

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

var (
	secretName = lazyRegexp(`(?i)(key|token|secret|password|passwd|credentials?|authorization|cookie|(^|[_-])(pat|pass|auth))([_-]?(id|v?\d+))?$`)
	// knownKey matches the forms in which well-known services issue keys.
	knownKey = lazyRegexp(`\b((?:sk[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|ntn_|AKIA|AIza)[\w-]{16,}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]*)`)
	// authorization matches the value of an Authorization header, wherever it stands.
	authorization = lazyRegexp(`\b(?:Bearer|Basic) ([\w.~+/=-]+)(?:["'\s]|\\"|$)|\b[Tt]oken ([\w.~+/=-]+)(?:"|$)`)
	urlPassword   = lazyRegexp(`://[^/:@\s]*:([^/\s]+)@`)
	urlInText     = lazyRegexp(`[a-z][a-z0-9+]*://[^\s"']+`)
	// assignment matches what stands before a named value: in a flag, a query, a
	// header, a shell's variable or JSON.
	assignment = lazyRegexp(`([\w-]+)\\?["']?\s*[=:]\s*|(?:^|\s)--?([\w-]+)\s+`)
	variable   = lazyRegexp(`\$\{[^{}]*\}`)
	word       = lazyRegexp(`[^\s"']+`)
	urlPart    = lazyRegexp(`[^/?&=#@:]+`)
	keyLetters = lazyRegexp(`^[A-Za-z0-9][\w.~+%-]{15,}=*$`)
	uuid       = lazyRegexp(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	secretWord = lazyRegexp(`(?i)secret|token|key`)
)

// lazyRegexp keeps the cost of compiling out of the start of every command.
func lazyRegexp(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// A keyText is one text of an entry, with what is known about it.
type keyText struct {
	text string
	// name is the variable, header or flag that the text is the value of, if any.
	name      string
	isScript  bool
	isURL     bool
	isProgram bool
}

// A foundKey is where a key stands in a text, and what it is called there.
type foundKey struct {
	start, end int
	name       string
}

// minRepeatedKey is the length from which a key is recognised when it stands a second time.
const minRepeatedKey = 8

// findKeys returns the keys in the text, in order, given those that were found
// elsewhere in the entry. Where two signs of a key overlap, the surer one holds.
func (in keyText) findKeys(elsewhere []string) []foundKey {
	var keys []foundKey
	variables := variable().FindAllStringIndex(in.text, -1)
	add := func(name string, start, end int) {
		overlapsKey := slices.ContainsFunc(keys, func(k foundKey) bool { return start < k.end && k.start < end })
		overlapsVariable := slices.ContainsFunc(variables, func(v []int) bool { return start < v[1] && v[0] < end })
		if start < end && !overlapsKey && !overlapsVariable {
			keys = append(keys, foundKey{start: start, end: end, name: name})
		}
	}
	for _, m := range authorization().FindAllStringSubmatchIndex(in.text, -1) {
		add("token", max(m[2], m[4]), max(m[3], m[5]))
	}
	if secretName().MatchString(in.name) && couldBeKey(in.text) {
		add(in.name, 0, len(in.text))
	}
	for _, m := range urlPassword().FindAllStringSubmatchIndex(in.text, -1) {
		add("password", m[2], m[3])
	}
	in.findAssignments(add)
	for _, m := range knownKey().FindAllStringIndex(in.text, -1) {
		add(in.name, m[0], m[1])
	}
	slices.SortFunc(elsewhere, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	for _, key := range elsewhere {
		start := strings.Index(in.text, key)
		if start >= 0 && len(key) >= minRepeatedKey && !in.isProgram && strings.ContainsFunc(key, unicode.IsDigit) {
			add(in.name, start, start+len(key))
		}
	}
	in.findRandomWords(add)
	slices.SortFunc(keys, func(a, b foundKey) int { return a.start - b.start })
	return keys
}

// findAssignments finds the values that follow a secret's name.
func (in keyText) findAssignments(add func(name string, start, end int)) {
	for _, m := range assignment().FindAllStringSubmatchIndex(in.text, -1) {
		nameStart := max(m[2], m[4])
		name, start := in.text[nameStart:max(m[3], m[5])], m[1]
		// In ghcr.io/team/auth:latest the name is the end of a path.
		endsPath := nameStart > 0 && strings.ContainsAny(in.text[nameStart-1:nameStart], "/@") && in.text[start-1] == ':'
		if !secretName().MatchString(name) || endsPath {
			continue
		}
		rest := in.text[start:]
		length := strings.IndexAny(rest+" ", " \t\n&;,\"'\\{}[]")
		quote := openingQuote().FindString(rest)
		switch {
		case quote != "":
			start += len(quote)
			length = max(strings.Index(in.text[start:], quote), 0)
		case nameStart == 0 && !in.isScript && !in.isURL:
			length = len(rest) // The value of --token=… or KEY=… runs to the end of its argument.
		}
		value := in.text[start : start+length]
		isVariable := value == "$" || in.isScript && strings.HasPrefix(value, "$")
		if couldBeKey(value) && !isVariable && !slices.Contains([]string{"Bearer", "Basic"}, value) && !strings.HasPrefix(value, "--") {
			add(name, start, start+length)
		}
	}
}

var openingQuote = lazyRegexp(`^\\?["']`)

// findRandomWords finds the keys that have no name: a whole value, a word of a
// script, or a part of a URL.
func (in keyText) findRandomWords(add func(name string, start, end int)) {
	isIdentifier := strings.HasSuffix(strings.ToLower(in.name), "id")
	if looksLikeKey(in.text) && !isIdentifier && !in.isProgram {
		add(in.name, 0, len(in.text))
	}
	if in.isScript {
		for _, m := range word().FindAllStringIndex(in.text, -1) {
			if m[0] > 0 && looksLikeKey(in.text[m[0]:m[1]]) {
				add("", m[0], m[1])
			}
		}
	}
	for _, address := range urlInText().FindAllStringIndex(in.text, -1) {
		text := in.text[address[0]:address[1]]
		authorityStart := strings.Index(text, "://") + len("://")
		authorityEnd := authorityStart + strings.IndexAny(text[authorityStart:]+"/", "/?#")
		hostStart := max(authorityStart, strings.LastIndex(text[:authorityEnd], "@"))
		for _, m := range urlPart().FindAllStringIndex(text, -1) {
			isHost := m[0] >= hostStart && m[0] < authorityEnd
			if !isHost && !in.isProgram && looksLikeKey(text[m[0]:m[1]]) {
				add("", address[0]+m[0], address[0]+m[1])
			}
		}
	}
}

// couldBeKey reports whether a value with a secret's name is other than a
// switch, a variable, or the path of a key file.
func couldBeKey(value string) bool {
	isSwitch := slices.Contains([]string{"", "true", "false", "0", "1", "none", "null"}, strings.ToLower(value))
	isPath := strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "./") ||
		strings.HasSuffix(value, ".json") || strings.HasSuffix(value, ".pem")
	return !isSwitch && !isPath && !strings.Contains(value, "${")
}

// looksLikeKey reports whether a word is unlike anything that a person would
// make up: a UUID, or a long word with a run of mixed letters and digits.
func looksLikeKey(text string) bool {
	if !keyLetters().MatchString(text) {
		return false
	}
	if uuid().MatchString(text) {
		return true
	}
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("-_.", r) }) {
		digits, capitals := countFunc(run, unicode.IsDigit), countFunc(run, unicode.IsUpper)
		isMixed := digits >= 2 && digits < len(run) || capitals >= len(run)/3 && capitals <= len(run)*2/3
		if len(run) >= 12 && isMixed || digits >= 4 && secretWord().MatchString(text) {
			return true
		}
	}
	return false
}

func countFunc(text string, matches func(rune) bool) (n int) {
	for _, r := range text {
		if matches(r) {
			n++
		}
	}
	return n
}

package upstream

import (
	"regexp"
	"slices"
	"strings"
)

// causePatterns find the line of a program's output that says why it failed, the surest first.
var causePatterns = []struct {
	pattern *regexp.Regexp
	// preferLast is for Python, which prints the exception that ended it after any that led to it.
	preferLast bool
}{
	// An uncaught exception of Node, Python or Java, or a panic of Go or Rust.
	{pattern: regexp.MustCompile(`^(Exception in thread "[^"]*" )?[\w.]*(Error|Exception)( \[\w+\])?: \S|^panic: |panicked at `), preferLast: true},
	// A line that calls itself an error, other than npm's bare code.
	{pattern: regexp.MustCompile(`(?i)^\W*(npm |docker: )?(error|err!|fatal)\b`)},
	{
		pattern:    regexp.MustCompile(`(?i)\b(error|fatal|required|missing|not set|not found|denied|refused|invalid|cannot|failed|unable)\b`),
		preferLast: true,
	},
}

// noise matches the lines that never explain a failure: frames of a stack, the
// source that a runtime quotes, warnings, and pointers to somewhere else.
var noise = regexp.MustCompile(`(?i)^\s|^Traceback|^Node\.js v|^npm (error|err!) (code|errno|A complete log|Log files)|\bwarn(ing)?\b|\bthrow\b`)

// likelyCause returns the line of a failed program's output that best explains the failure, or "".
func likelyCause(output []string) string {
	lines := slices.DeleteFunc(slices.Clone(output), noise.MatchString)
	for _, cause := range causePatterns {
		matching := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !cause.pattern.MatchString(line) })
		switch {
		case len(matching) == 0:
		case cause.preferLast:
			return matching[len(matching)-1]
		default:
			return matching[0]
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return strings.TrimSpace(lines[len(lines)-1])
}

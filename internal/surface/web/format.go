package web

import (
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/go-json-experiment/json/jsontext"
)

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

// at joins names into a path, each as one segment.
func at(segments ...string) string {
	var path strings.Builder
	for _, segment := range segments {
		path.WriteString("/" + url.PathEscape(segment))
	}
	return path.String()
}

// link adds pairs of a name and a value to a path, leaving out empty values.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

func count[N int | int64](n N, noun string) string {
	return number(n) + " " + english.PluralWord(int(n), noun, "")
}

func ago(t time.Time) string {
	if time.Since(t).Abs() < time.Minute {
		return pick(time.Until(t) > time.Second, "in under a minute", "just now")
	}
	return humanize.Time(t)
}

func latency(microseconds int64) string {
	switch ms := float64(microseconds) / 1000; {
	case ms < 10:
		return fmt.Sprintf("%.1f ms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.0f ms", ms)
	default:
		return fmt.Sprintf("%.1f s", ms/1000)
	}
}

// sentence gives a text a capital.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// words turns a name such as needs_auth into a label.
func words[S ~string](name S) string { return sentence(strings.ReplaceAll(string(name), "_", " ")) }

// clip shortens a text to about n bytes.
func clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n], "") + "…"
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// indented lays a text out if it is JSON, keeping its numbers and order.
func indented(text string) string {
	v := jsontext.Value(text)
	if v.Indent(jsontext.WithIndent("  ")) != nil {
		return text
	}
	return string(v)
}

// tone returns the class that colours a state of a server, call, workspace,
// task, chat or resource.
func tone[S ~string](state S) string {
	switch state {
	case "ready", "healthy", "ok", "running", "complete":
		return "good"
	case "connecting", "starting", "stopping", "deleting", "working", "interrupting":
		return "busy"
	case "degraded", "reconnecting", "needs_auth", "quarantined", "denied", "requires_action", "oversize":
		return "warn"
	case "unhealthy", "failed", "error", "failure", "invalid", "unreadable":
		return "bad"
	}
	return "plain"
}

// percent rounds down, so that only the whole is 100%.
func percent[N int | int64](part, whole N) string {
	return fmt.Sprintf("%g%%", float64(1000*part/max(whole, 1))/10)
}

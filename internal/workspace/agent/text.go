package agent

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// encodeText stores text as a file was stored before, with one byte order mark at most.
func encodeText(text string, stored textfile.Encoding) []byte {
	if stored.HasMark() {
		text = strings.TrimPrefix(text, "\uFEFF")
	}
	return stored.Encode([]byte(text))
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// lineRange returns lines first to last of text, and how many it has in all.
func lineRange(text string, first, last int32) (string, int32) {
	var from, to int
	var n int32
	for line := range strings.Lines(text) {
		n++
		if n < first {
			from += len(line)
		}
		if last == 0 || n <= last {
			to += len(line)
		}
	}
	return text[from:to], n
}

// numberLines puts its number before each line, as far as a page then holds. It
// also returns how many bytes of text that was.
func numberLines(text string, first int) (numbered string, taken int) {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if out.Len() >= filePage {
			break
		}
		fmt.Fprintf(&out, "%6d\t%s", first, line)
		first++
		taken += len(line)
	}
	return out.String(), taken
}

// pageEnd is the end of the last line, or else character, within limit bytes.
func pageEnd(text string, limit int) int {
	if i := strings.LastIndexByte(text[:limit], '\n'); i >= 0 {
		return i + 1
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	return limit
}

// usesCRLF reports whether most lines of text end in CRLF.
func usesCRLF(text string) bool {
	return 2*strings.Count(text, "\r\n") > strings.Count(text, "\n")
}

func withEndings(text string, crlf bool) string {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	if crlf {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return text
}

// replace swaps old for replacement in text, treating LF and CRLF as equal. New
// lines end like those that they replace, and all others stay as they are.
func replace(text, old, replacement string, all bool) (string, int, error) {
	if old == "" {
		return "", 0, errors.New("old_text is empty: give the text to replace, or write the whole file")
	}
	flat, old := withEndings(text, false), withEndings(old, false)
	var starts []int
	for from := 0; ; {
		i := strings.Index(flat[from:], old)
		if i < 0 {
			break
		}
		starts = append(starts, from+i)
		// Overlapping matches are ambiguous too, but cannot all be replaced.
		from += i + 1
		if all {
			from += len(old) - 1
		}
	}
	if len(starts) == 0 {
		return "", 0, noMatch(flat, old)
	}
	if len(starts) > 1 && !all {
		var lines []string
		for _, start := range starts[:min(len(starts), 10)] {
			lines = append(lines, strconv.Itoa(1+strings.Count(flat[:start], "\n")))
		}
		return "", 0, fmt.Errorf("old_text matches %d times, starting on lines %s: include more of the text around it, or set replace_all",
			len(starts), strings.Join(lines, ", "))
	}

	// advance maps a rising offset in flat to its offset in text.
	var at, flatAt int
	advance := func(to int) int {
		for ; flatAt < to; flatAt++ {
			if strings.HasPrefix(text[at:], "\r\n") {
				at++
			}
			at++
		}
		return at
	}
	var out strings.Builder
	fileCRLF, copied := usesCRLF(text), 0
	for _, start := range starts {
		from, to := advance(start), advance(start+len(old))
		crlf := fileCRLF
		if strings.Contains(old, "\n") {
			crlf = usesCRLF(text[from:to])
		}
		out.WriteString(text[copied:from])
		out.WriteString(withEndings(replacement, crlf))
		copied = to
	}
	out.WriteString(text[copied:])
	return out.String(), len(starts), nil
}

// noMatch points at the line that the caller most likely meant.
func noMatch(text, old string) error {
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	first, _, _ := strings.Cut(strings.TrimSpace(old), "\n")
	first = squeeze(first)
	n := 0
	for line := range strings.Lines(text) {
		n++
		if first != "" && strings.Contains(squeeze(line), first) {
			return fmt.Errorf("old_text matches 0 times, but line %d resembles its start: %.200q; "+
				"read the file there and copy the text exactly, with its white space",
				n, strings.TrimSuffix(line, "\n"))
		}
	}
	return errors.New("old_text matches 0 times: read the file and copy the text exactly")
}

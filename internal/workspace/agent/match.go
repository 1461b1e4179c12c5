package agent

import (
	"bytes"
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/patchbay/patchbay/internal/base/textfile"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// maxGrepLine is how much of a long line, such as a minified script, is given.
const maxGrepLine = 400

// A lineMatcher finds the lines of a file that fit a pattern.
type lineMatcher struct {
	pattern *regexp.Regexp
	context int
	// Every match holds one of the literals, if there are any. Looking for those
	// first is many times faster than the regular expression. They are ASCII, and
	// are in lower case if foldsCase is set.
	literals  []literal
	foldsCase bool
}

// A literal is a text to look for. bytes.Contains is fastest when the text's first
// byte is rare, so the part that starts at the rarest byte is looked for first.
type literal struct{ whole, fromRarest []byte }

// commonBytes are the most frequent in source code, from the most. Any other is rarer.
const commonBytes = " \tetrnsaoiclud(),.pmf=_h\"gbvy/kxw"

func newLiteral(text string) literal {
	rarity := func(b byte) int {
		if rank := strings.IndexByte(commonBytes, b); rank >= 0 {
			return rank
		}
		return len(commonBytes)
	}
	rarest := 0
	for i := range len(text) {
		if rarity(text[i]) > rarity(text[rarest]) {
			rarest = i
		}
	}
	return literal{whole: []byte(text), fromRarest: []byte(text[rarest:])}
}

func (l literal) isIn(data []byte) bool {
	return bytes.Contains(data, l.fromRarest) && bytes.Contains(data, l.whole)
}

func newLineMatcher(req *agentv1.GrepRequest) (*lineMatcher, error) {
	if req.Context < 0 || req.Context > maxGrepContext {
		return nil, errorf(connect.CodeInvalidArgument, "context must be from 0 to %d lines", maxGrepContext)
	}
	if req.Pattern == "" || strings.Contains(req.Pattern, "\n") {
		return nil, badPattern(errors.New("it must be one line, and not empty"))
	}
	expression := req.Pattern
	if req.IgnoreCase {
		expression = "(?i)" + expression
	}
	pattern, err := regexp.Compile(expression)
	if err != nil {
		return nil, badPattern(err)
	}
	m := &lineMatcher{pattern: pattern, context: int(req.Context)}
	tree, _ := syntax.Parse(expression, syntax.Perl) // It has just been compiled.
	literals := requiredLiterals(tree)
	m.foldsCase = slices.ContainsFunc(literals, func(re *syntax.Regexp) bool { return re.Flags&syntax.FoldCase != 0 })
	for _, re := range literals {
		text := string(re.Rune)
		if m.foldsCase {
			text = strings.ToLower(text)
		}
		m.literals = append(m.literals, newLiteral(text))
	}
	return m, nil
}

// requiredLiterals returns ASCII texts of which every match of an expression
// holds one, or nil if it knows of none.
func requiredLiterals(re *syntax.Regexp) (literals []*syntax.Regexp) {
	switch re.Op {
	case syntax.OpLiteral:
		if isASCII(string(re.Rune)) {
			return []*syntax.Regexp{re}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return requiredLiterals(re.Sub[0])
	case syntax.OpAlternate:
		for _, alternative := range re.Sub {
			own := requiredLiterals(alternative)
			if own == nil {
				return nil
			}
			literals = append(literals, own...)
		}
	case syntax.OpConcat:
		longest := 0
		for _, part := range re.Sub {
			own := requiredLiterals(part)
			if own == nil {
				continue
			}
			shortest := slices.MinFunc(own, func(a, b *syntax.Regexp) int { return len(a.Rune) - len(b.Rune) })
			if len(shortest.Rune) > longest {
				literals, longest = own, len(shortest.Rune)
			}
		}
	}
	return literals
}

// mayMatch reports whether data holds one of the literals.
func (m *lineMatcher) mayMatch(data []byte, buffers *grepBuffers) bool {
	if m.foldsCase {
		buffers.lowered = append(buffers.lowered[:0], data...)
		data = buffers.lowered
		for i, b := range data {
			if b-'A' <= 'Z'-'A' {
				data[i] = b + ('a' - 'A')
			}
		}
	}
	return m.literals == nil || slices.ContainsFunc(m.literals, func(l literal) bool { return l.isIn(data) })
}

// linesOf returns the matching lines of the file in the buffers, with those
// around them. A binary file has none.
func (m *lineMatcher) linesOf(buffers *grepBuffers) (found []*agentv1.GrepLine) {
	data := buffers.file.Bytes()
	isUTF16 := bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
	if !isUTF16 && (!m.mayMatch(data, buffers) || bytes.IndexByte(data, 0) >= 0) {
		return nil
	}
	lines := bytes.Split(bytes.TrimSuffix(textfile.DecodeOrANSI(data), []byte("\n")), []byte("\n"))
	add := func(index, matchStart int, isContext bool) {
		text := excerpt(bytes.TrimSuffix(lines[index], []byte("\r")), matchStart)
		found = append(found, &agentv1.GrepLine{Number: int32(index + 1), Text: text, IsContext: isContext})
	}
	// The lines before given have been added, and those before contextEnd follow a match closely.
	given, contextEnd := 0, 0
	for i := 0; i < len(lines) && len(data) > 0 && len(found) <= maxGrepLines; i++ {
		var match []int
		if m.mayMatch(lines[i], buffers) {
			match = m.pattern.FindIndex(bytes.TrimSuffix(lines[i], []byte("\r")))
		}
		switch {
		case match != nil:
			for before := max(given, i-m.context); before < i; before++ {
				add(before, 0, true)
			}
			add(i, match[0], false)
			given, contextEnd = i+1, i+1+m.context
		case i < contextEnd:
			add(i, 0, true)
			given = i + 1
		}
	}
	return found
}

// excerpt returns a line, or the part of a long one around a position.
func excerpt(line []byte, position int) string {
	if len(line) <= maxGrepLine {
		return string(line)
	}
	start := max(position-maxGrepLine/4, 0)
	end := min(start+maxGrepLine, len(line))
	text := strings.ToValidUTF8(string(line[start:end]), "")
	if start > 0 {
		text = "…" + text
	}
	if end < len(line) {
		text += "…"
	}
	return text
}

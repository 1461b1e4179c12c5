package web

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/a-h/templ"
	"github.com/alecthomas/chroma/v3"
	"github.com/alecthomas/chroma/v3/lexers"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/patch"
)

// These keep a page of changes small. A file that is cut has a page of its own, with room for maxLinesOfPage.
const (
	maxLinesOfFile = 1000
	maxLinesOfPage = 10_000
	maxFilesOfPage = 500
	maxLineBytes   = 2000
	// highlightTime is how long a file may take to be coloured, after which the rest of it stays plain.
	highlightTime = 200 * time.Millisecond
)

// A changeView is a patch as the dashboard shows it, for a chat or a workspace.
type changeView struct {
	stats patch.Stats
	files []changedFile
	// page is the view's address, and only the one file that it shows, if it shows one.
	page, only string
	// chat is where comments go, and is empty if there is none.
	chat string
}

// A changedFile is a file with those of its lines that are shown.
type changedFile struct {
	patch.File
	rows []diffRow
	// isCut says that there are more lines.
	isCut bool
}

// A diffRow is a line of a diff, in pieces of one colour each.
type diffRow struct {
	patch.Line
	spans []span
}

// A span's class is empty for plain text, and hiddenClass for a character that is spelt out.
type span struct{ class, text string }

const hiddenClass = "unseen"

func newChangeView(text, page, only, chat string) changeView {
	files := patch.Parse(text)
	view := changeView{stats: patch.Sum(files), page: page, only: only, chat: chat}
	room := maxLinesOfPage
	for _, f := range files {
		if only != "" && f.Path != only || len(view.files) == maxFilesOfPage {
			continue
		}
		shown := layOut(f, pick(only != "", room, min(room, maxLinesOfFile)))
		room -= len(shown.rows)
		view.files = append(view.files, shown)
	}
	return view
}

// fileLink returns the address of the page that shows one file.
func (v changeView) fileLink(path string) string {
	return v.page + pick(strings.Contains(v.page, "?"), "&", "?") + url.Values{"file": {path}}.Encode()
}

// laidOut remembers recent files, since an open page is rendered again and again.
var laidOut = struct {
	sync.Mutex
	files map[layoutKey][]diffRow
	lines int
}{files: map[layoutKey][]diffRow{}}

type layoutKey struct {
	text  [sha256.Size]byte
	lines int
}

// layOut returns a file with at most limit of its lines.
func layOut(f patch.File, limit int) changedFile {
	shown := changedFile{File: f}
	var lines []patch.Line
	for line := range f.Lines() {
		if shown.isCut = len(lines) == limit; shown.isCut {
			break
		}
		lines = append(lines, line)
	}
	key := layoutKey{text: sha256.Sum256([]byte(f.Text)), lines: len(lines)}
	laidOut.Lock()
	shown.rows = laidOut.files[key]
	laidOut.Unlock()
	if shown.rows != nil || lines == nil {
		return shown
	}

	shown.rows = highlight(f.Path, lines)
	laidOut.Lock()
	defer laidOut.Unlock()
	laidOut.lines += len(lines)
	if laidOut.lines > 2*maxLinesOfPage {
		clear(laidOut.files)
		laidOut.lines = len(lines)
	}
	laidOut.files[key] = shown.rows
	return shown
}

// highlight colours lines by the language that a file's name suggests.
func highlight(name string, lines []patch.Line) []diffRow {
	// A carriage return is news only where some lines end with one and others do not.
	isCRLF := !slices.ContainsFunc(lines, func(l patch.Line) bool { return l.Old+l.New > 0 && !strings.HasSuffix(l.Text, "\r") })
	rows := make([]diffRow, len(lines))
	for i, line := range lines {
		if isCRLF {
			line.Text = strings.TrimSuffix(line.Text, "\r")
		}
		if more := len(line.Text) - maxLineBytes; more > 0 {
			line.Text = clip(line.Text, maxLineBytes) + " (" + count(more, "more byte") + ")"
		}
		// The copy lets go of the whole patch, which the remembered rows would otherwise keep.
		line.Text = strings.Clone(strings.ToValidUTF8(line.Text, "\uFFFD"))
		rows[i] = diffRow{Line: line, spans: spellOut(nil, "", line.Text)}
	}
	lexer := lexers.Match(path.Base(name))
	deadline := time.Now().Add(highlightTime)
	// Each version of each hunk is read by itself, so that a comment or a string can span lines.
	var before, after []*diffRow
	for i := 0; i <= len(rows) && lexer != nil; i++ {
		if i == len(rows) || rows[i].Kind == patch.Header {
			colour(lexer, before, deadline)
			colour(lexer, after, deadline)
			before, after = nil, nil
			continue
		}
		if rows[i].Old > 0 {
			before = append(before, &rows[i])
		}
		if rows[i].New > 0 {
			after = append(after, &rows[i])
		}
	}
	return rows
}

// colour sets the spans of consecutive rows. A row whose tokens do not add up to its text stays plain.
func colour(lexer chroma.Lexer, rows []*diffRow, deadline time.Time) {
	var source strings.Builder
	for _, row := range rows {
		source.WriteString(row.Text + "\n")
	}
	tokens, err := lexer.Tokenise(&chroma.TokeniseOptions{State: "root"}, source.String())
	if err != nil {
		return
	}
	var spans []span
	var text strings.Builder
	for token := range tokens {
		if len(rows) == 0 || time.Now().After(deadline) {
			return
		}
		for piece := range strings.Lines(token.Value) {
			piece, endsLine := strings.CutSuffix(piece, "\n")
			spans = spellOut(spans, tokenClass(token.Type), piece)
			text.WriteString(piece)
			if !endsLine || len(rows) == 0 {
				continue
			}
			if text.String() == rows[0].Text {
				rows[0].spans = spans
			}
			rows, spans = rows[1:], nil
			text.Reset()
		}
	}
}

func tokenClass(t chroma.TokenType) string {
	switch {
	case t.InCategory(chroma.Keyword), t.InSubCategory(chroma.CommentPreproc), t == chroma.NameTag:
		return "keyword"
	case t.InCategory(chroma.Comment):
		return "comment"
	case t.InSubCategory(chroma.LiteralString):
		return "string"
	case t.InSubCategory(chroma.LiteralNumber), t == chroma.NameBuiltin, t == chroma.NameConstant, t == chroma.NameAttribute:
		return "constant"
	case t == chroma.NameFunction, t == chroma.NameClass:
		return "function"
	}
	return ""
}

// spellOut appends a text to spans, with each character that could not be seen spelt out.
func spellOut(spans []span, class, text string) []span {
	isHidden := func(r rune) bool {
		return r != '\t' && (r < ' ' || r > '~') && review.Visible(string(r)) != string(r)
	}
	for text != "" {
		plain := strings.IndexFunc(text, isHidden)
		if plain == 0 {
			_, size := utf8.DecodeRuneInString(text)
			spans = append(spans, span{class: hiddenClass, text: review.Visible(text[:size])})
			text = text[size:]
			continue
		} else if plain < 0 {
			plain = len(text)
		}
		if n := len(spans); n > 0 && spans[n-1].class == class {
			spans[n-1].text += text[:plain]
		} else {
			spans = append(spans, span{class: class, text: text[:plain]})
		}
		text = text[plain:]
	}
	return spans
}

// highlighted writes spans. It is no template, since those put spaces between their parts.
func highlighted(spans []span) templ.Component {
	var html strings.Builder
	for _, s := range spans {
		switch text := templ.EscapeString(s.text); s.class {
		case "":
			html.WriteString(text)
		case hiddenClass:
			html.WriteString("<mark>" + text + "</mark>")
		default:
			html.WriteString(`<span class="` + s.class + `">` + text + "</span>")
		}
	}
	return templ.Raw(html.String())
}

var rowClasses = map[patch.Kind]string{
	patch.Header: "hunk", patch.Context: "same", patch.Added: "added", patch.Removed: "removed", patch.NoNewline: "hunk",
}

// lineComment writes a comment on a line as a message to the agent, which is blank if the comment is.
func lineComment(r request) string {
	if r.field("text") == "" {
		return ""
	}
	place := fmt.Sprintf("%s, line %s", r.FormValue("path"), r.field("line"))
	if r.field("side") == "old" {
		place += " of the old version"
	}
	return fmt.Sprintf("On %s:\n> %s\n\n%s", place, r.field("code"), r.text("text"))
}

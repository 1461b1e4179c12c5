package upstream

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/textfile"
)

const (
	maxLogLines  = 1000
	maxLineBytes = 2048
	// A failure quotes the last tailLines, and looks for its cause among the last searchedLines.
	tailLines     = 8
	searchedLines = 200
)

// A Line is one entry of a server's log.
type Line struct {
	Seq  int64     `json:"seq"`
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}

// A Log keeps the latest lines about one server. Its zero value is empty.
type Log struct {
	// Secrets are kept out of the log, and out of errors that quote the server.
	Secrets *redact.Set

	mu    sync.Mutex
	lines []Line
	seq   int64
}

// Printf adds a line.
func (l *Log) Printf(format string, args ...any) {
	text := l.Secrets.Text(textfile.WithoutEscapes(fmt.Sprintf(format, args...)))
	text = strings.Clone(strings.ToValidUTF8(textfile.Clip(text, maxLineBytes), "\uFFFD"))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seq++
	l.lines = append(l.lines[max(0, len(l.lines)+1-maxLogLines):], Line{Seq: l.seq, At: time.Now().UTC(), Text: text})
}

// Lines returns the last n of the lines that came after seq.
func (l *Log) Lines(seq int64, n int) []Line {
	l.mu.Lock()
	defer l.mu.Unlock()
	n = int(max(0, min(int64(n), int64(len(l.lines)), l.seq-seq)))
	return slices.Clone(l.lines[len(l.lines)-n:])
}

// A stderrLog splits one process's output into lines for the log, and remembers
// the last few, which explain most failures.
type stderrLog struct {
	log *Log

	mu      sync.Mutex
	partial []byte
	last    []string
}

func (s *stderrLog) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for piece := range bytes.Lines(p) {
		s.partial = append(s.partial, piece[:min(len(piece), 2*maxLineBytes-len(s.partial))]...)
		if piece[len(piece)-1] == '\n' {
			s.endLine()
		}
	}
	return len(p), nil
}

func (s *stderrLog) endLine() {
	hide := s.log.Secrets.Text
	if len(s.partial) == 2*maxLineBytes {
		hide = s.log.Secrets.TruncatedText
	}
	line := hide(strings.TrimRight(textfile.WithoutEscapes(string(s.partial)), " \r\n"))
	s.partial = s.partial[:0]
	if line != "" {
		s.log.Printf("%s", line)
		s.last = append(s.last[max(0, len(s.last)+1-searchedLines):], textfile.Clip(line, 300))
	}
}

// tail returns the last lines, and the line that most likely explains a failure.
func (s *stderrLog) tail() (output, cause string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLine()
	return strings.Join(s.last[max(0, len(s.last)-tailLines):], "\n"), likelyCause(s.last)
}

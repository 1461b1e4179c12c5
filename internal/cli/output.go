package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"charm.land/lipgloss/v2"
	"golang.org/x/term"
)

// A color is an SGR code of the terminal.
type color string

const (
	plain  color = ""
	dim    color = "2"
	red    color = "31"
	green  color = "32"
	yellow color = "33"
)

// show prints v under --json, and otherwise calls forPeople.
func (a *app) show(v any, forPeople func()) error {
	if !a.json {
		forPeople()
		return nil
	}
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// printf prints a result. Text from servers cannot drive the terminal.
func (a *app) printf(format string, args ...any) {
	fmt.Fprint(a.stdout, printable(fmt.Sprintf(format, args...)))
}

// notef prints a remark that scripts should not take for the result.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, printable(fmt.Sprintf(format, args...)))
}

func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if r == '\r' {
			return -1
		}
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// terminalWidth returns the width of w, or 0 if it is not a terminal.
func terminalWidth(w io.Writer) int {
	f, ok := w.(*os.File)
	if !ok {
		return 0
	}
	width, _, _ := term.GetSize(int(f.Fd()))
	return max(width, 0)
}

func (a *app) paint(c color, text string) string {
	if c == plain || os.Getenv("NO_COLOR") != "" || terminalWidth(a.stdout) == 0 {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// A cell is a table's text in a colour. A row may also hold any plain value.
type cell struct {
	text  string
	color color
}

// table prints rows under a header, or without one if it is empty. On a
// terminal the last column is cut to fit.
func (a *app) table(header []string, rows [][]any) {
	var cells [][]cell
	if len(header) > 0 {
		cells = append(cells, nil)
		for _, title := range header {
			cells[0] = append(cells[0], cell{text: title, color: dim})
		}
	}
	for _, row := range rows {
		var line []cell
		for _, value := range row {
			c, ok := value.(cell)
			if !ok {
				c.text = fmt.Sprint(value)
			}
			line = append(line, cell{text: printable(strings.Join(strings.Fields(c.text), " ")), color: c.color})
		}
		cells = append(cells, line)
	}
	widths := map[int]int{}
	for _, line := range cells {
		for i, c := range line {
			widths[i] = max(widths[i], lipgloss.Width(c.text))
		}
	}
	screen := terminalWidth(a.stdout)
	for _, line := range cells {
		var out strings.Builder
		used := 0
		for i, c := range line {
			if i < len(line)-1 {
				c.text += strings.Repeat(" ", widths[i]+2-lipgloss.Width(c.text))
				used += widths[i] + 2
			} else if room := max(screen-used, 20); screen > 0 && lipgloss.Width(c.text) > room {
				c.text = lipgloss.NewStyle().MaxWidth(room-1).Render(c.text) + "…"
			}
			out.WriteString(a.paint(c.color, c.text))
		}
		fmt.Fprintln(a.stdout, strings.TrimRight(out.String(), " "))
	}
}

// printLine prints v as one line of JSON, for a command that streams.
func (a *app) printLine(v any) {
	_ = json.NewEncoder(a.stdout).Encode(v) // As with any other print.
}

// noteDone says that a request succeeded, or returns its error.
func (a *app) noteDone(err error, done string) error {
	if err == nil {
		a.notef("%s", done)
	}
	return err
}

package textfile

import "github.com/charmbracelet/x/ansi"

// WithoutEscapes returns a program's output without the codes that are meant for a terminal, such as colours.
func WithoutEscapes(output string) string { return ansi.Strip(output) }

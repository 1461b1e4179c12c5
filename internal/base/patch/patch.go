// Package patch reads the patches that git writes, and applies them to a checkout.
package patch

import (
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// fileStart begins each file's part. No other line can begin so, since each line
// of a hunk begins with its mark. "--- " and "+++ " do not tell a header from a
// changed line that begins with "-- " or "++ ".
const fileStart = "diff --git "

// linkModeLine matches a line of a header that gives the mode of a symbolic link.
var linkModeLine = regexp.MustCompile(`^(index \S+|\w+ file mode) 120000$`)

// A File is the part of a patch that changes one file.
type File struct {
	// Path is the file's new name, or its old one if it is deleted. OldPath differs only after a rename.
	Path, OldPath string
	// OldMode and NewMode are set only if the mode changes.
	OldMode, NewMode string

	IsNew, IsDeleted, IsBinary bool
	Additions, Deletions       int

	// Text is this part as it stands in the patch, and hunks its end.
	Text  string
	hunks string
	// oldBlob is git's id for the content that the part starts from, perhaps shortened. It is empty if the content stays.
	oldBlob string
	isLink  bool
}

func (f File) isRename() bool { return f.OldPath != f.Path }

// sharesStartWith reports whether a part was made from the same content as an earlier part about the same
// path. That does not matter if the earlier one changed no content, and is unknown if this one changes none.
func (f File) sharesStartWith(earlier File) bool {
	shared := min(len(f.oldBlob), len(earlier.oldBlob))
	return earlier.oldBlob == "" || shared > 0 && f.oldBlob[:shared] == earlier.oldBlob[:shared]
}

// A Kind says what a line of a hunk is.
type Kind byte

// The kinds of line, each of which is the mark that begins it.
const (
	Header    Kind = '@'
	Context   Kind = ' '
	Added     Kind = '+'
	Removed   Kind = '-'
	NoNewline Kind = '\\'
)

// A Line is a line of a hunk.
type Line struct {
	Kind Kind
	// Old and New are its numbers in the two versions, and zero in one that lacks it.
	Old, New int
	// Text has no newline, and no mark unless the line is a Header.
	Text string
}

// Parse splits a patch into its files. It ignores whatever comes before the first.
func Parse(text string) []File {
	var files []File
	for text != "" {
		end := len(text)
		if i := strings.Index(text, "\n"+fileStart); i >= 0 {
			end = i + 1
		}
		if strings.HasPrefix(text, fileStart) {
			files = append(files, parseFile(text[:end]))
		}
		text = text[end:]
	}
	return files
}

func parseFile(text string) File {
	f := File{Text: text}
	header, _, hasHunks := strings.Cut(text, "\n@@ ")
	if hasHunks {
		f.hunks = text[len(header)+1:]
	}
	for line := range strings.Lines(header) {
		line = strings.TrimSuffix(line, "\n")
		if names, ok := strings.CutPrefix(line, fileStart); ok {
			// Except in a rename, which names them again, the two names are as long as each other.
			f.Path = strings.TrimPrefix(unquote(names[min(len(names), len(names)/2+1):]), "b/")
			f.OldPath = f.Path
		} else if name, ok := strings.CutPrefix(line, "rename from "); ok {
			f.OldPath = unquote(name)
		} else if name, ok := strings.CutPrefix(line, "rename to "); ok {
			f.Path = unquote(name)
		} else if mode, ok := strings.CutPrefix(line, "old mode "); ok {
			f.OldMode = mode
		} else if mode, ok := strings.CutPrefix(line, "new mode "); ok {
			f.NewMode = mode
		} else if blobs, ok := strings.CutPrefix(line, "index "); ok {
			f.oldBlob, _, _ = strings.Cut(blobs, "..")
		}
		f.isLink = f.isLink || linkModeLine.MatchString(line)
		f.IsNew = f.IsNew || strings.HasPrefix(line, "new file mode ")
		f.IsDeleted = f.IsDeleted || strings.HasPrefix(line, "deleted file mode ")
		if line == "GIT binary patch" || strings.HasPrefix(line, "Binary files ") {
			f.IsBinary = true
			break
		}
	}
	f.Additions = strings.Count(f.hunks, "\n+")
	f.Deletions = strings.Count(f.hunks, "\n-")
	return f
}

// unquote reads a name that git has quoted as C does, or returns any other as it is.
func unquote(name string) string {
	if plain, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		return plain
	}
	return name
}

// Remark says what happens to a file beside changes of its lines, or is empty.
func (f File) Remark() string {
	var remarks []string
	switch {
	case f.IsNew:
		remarks = append(remarks, "new")
	case f.IsDeleted:
		remarks = append(remarks, "deleted")
	case f.isRename():
		remarks = append(remarks, "renamed from "+f.OldPath)
	}
	if f.OldMode != f.NewMode {
		remarks = append(remarks, "mode "+f.OldMode+" to "+f.NewMode)
	}
	if f.IsBinary {
		remarks = append(remarks, "binary")
	}
	return strings.Join(remarks, ", ")
}

// Lines yields the lines of a file's hunks, with their headers.
func (f File) Lines() iter.Seq[Line] {
	return func(yield func(Line) bool) {
		var oldNumber, newNumber int
		for text := range strings.Lines(f.hunks) {
			line := Line{Kind: Kind(text[0]), Text: strings.TrimSuffix(text[1:], "\n")}
			switch line.Kind {
			case Header:
				line.Text = "@" + line.Text
				oldNumber, newNumber = numberAfter(text, " -"), numberAfter(text, " +")
			case NoNewline:
			case Added:
				line.New = newNumber
				newNumber++
			case Removed:
				line.Old = oldNumber
				oldNumber++
			default:
				line.Kind, line.Old, line.New = Context, oldNumber, newNumber
				oldNumber++
				newNumber++
			}
			if !yield(line) {
				return
			}
		}
	}
}

// numberAfter returns the number that follows a mark in a hunk's header.
func numberAfter(header, mark string) (number int) {
	_, rest, _ := strings.Cut(header, mark)
	_, _ = fmt.Sscanf(rest, "%d", &number) // A broken header counts from zero.
	return number
}

// Stats sum a patch up.
type Stats struct {
	Files     int `json:"files"`
	Additions int `json:"additions"`
	Deletions int `json:"deletions"`
}

// Sum counts the files and the changed lines.
func Sum(files []File) Stats {
	stats := Stats{Files: len(files)}
	for _, f := range files {
		stats.Additions += f.Additions
		stats.Deletions += f.Deletions
	}
	return stats
}

// Between returns a patch for people to read, from one text of a file to another.
// The texts may be only parts of the file, so their last newlines do not count.
func Between(path, before, after string) string {
	asLines := func(text string) string {
		if text == "" || strings.HasSuffix(text, "\n") {
			return text
		}
		return text + "\n"
	}
	oldName, newName := "a/"+path, "b/"+path
	if quoted := strconv.Quote(path); quoted[1:len(quoted)-1] != path {
		oldName, newName = strconv.Quote(oldName), strconv.Quote(newName)
	}
	return fileStart + oldName + " " + newName + "\n" + udiff.Unified(oldName, newName, asLines(before), asLines(after))
}

package workspace

import (
	"context"
	"encoding/base64"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// Files lists, reads, writes and edits the files of running workspaces.
type Files struct {
	agents *Agents
}

// The encodings of a file's content.
const (
	encodingText   = "text"
	encodingBase64 = "base64"
)

// A ListQuery asks for a directory's entries.
type ListQuery struct {
	Path  string `json:"path,omitempty" jsonschema:"The directory. By default the workspace's own."`
	After string `json:"after,omitempty" jsonschema:"The last name of the page before, if that was truncated."`
}

// A Listing is a page of a directory's entries, by name.
type Listing struct {
	Entries   []Entry `json:"entries"`
	Truncated bool    `json:"truncated"`
}

// An Entry is a file, directory, symlink or other.
type Entry struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Size int64  `json:"size"`
}

// List lists a directory of a workspace.
func (fs *Files) List(ctx context.Context, c *auth.Identity, name string, q ListQuery) (Listing, error) {
	client, err := fs.agents.Client(ctx, c, name)
	if err != nil {
		return Listing{}, err
	}
	resp, err := client.ListDirectory(ctx, &agentv1.ListDirectoryRequest{Path: q.Path, After: q.After})
	listing := Listing{Entries: []Entry{}, Truncated: resp.GetTruncated()}
	for _, e := range resp.GetEntries() {
		listing.Entries = append(listing.Entries, Entry{Name: e.Name, Type: e.Type, Size: e.Size})
	}
	return listing, fs.agents.Error(err)
}

// A ReadQuery asks for a page of a file.
type ReadQuery struct {
	Path        string `json:"path" jsonschema:"Relative to the workspace's directory."`
	StartLine   int32  `json:"start_line,omitempty" jsonschema:"The first line wanted, counted from 1."`
	EndLine     int32  `json:"end_line,omitempty" jsonschema:"The last line wanted."`
	Offset      int64  `json:"offset,omitempty" jsonschema:"The next_offset of the page before, if that was truncated."`
	LineNumbers bool   `json:"line_numbers,omitempty" jsonschema:"Put each line's number before it. Leave those out of an edit."`
	Encoding    string `json:"encoding,omitempty" jsonschema:"base64 for the exact bytes, even of text."`
}

// A File is a page of a file. Its Encoding is text or base64.
type File struct {
	Content  string `json:"content"`
	Encoding string `json:"encoding"`
	// Charset is set if text is stored in an older one, such as Latin-1.
	Charset    string `json:"charset,omitempty"`
	Size       int64  `json:"size"`
	TotalLines int32  `json:"total_lines,omitempty"`
	Truncated  bool   `json:"truncated"`
	NextOffset int64  `json:"next_offset,omitempty"`
}

// Read reads a file of a workspace.
func (fs *Files) Read(ctx context.Context, c *auth.Identity, name string, q ReadQuery) (File, error) {
	if q.Encoding != "" && q.Encoding != encodingText && q.Encoding != encodingBase64 {
		return File{}, fault.Invalid.Errorf("encoding %q is not text or base64", q.Encoding)
	}
	client, err := fs.agents.Client(ctx, c, name)
	if err != nil {
		return File{}, err
	}
	resp, err := client.ReadFile(ctx, &agentv1.ReadFileRequest{
		Path:        q.Path,
		StartLine:   q.StartLine,
		EndLine:     q.EndLine,
		Offset:      q.Offset,
		LineNumbers: q.LineNumbers,
		Exact:       q.Encoding == encodingBase64,
	})
	if err != nil {
		return File{}, fs.agents.Error(err)
	}
	f := File{
		Content: resp.GetText(), Encoding: encodingText, Size: resp.Size, TotalLines: resp.TotalLines,
		Truncated: resp.NextOffset > 0, NextOffset: resp.NextOffset, Charset: resp.Charset,
	}
	if binary := resp.GetBinary(); binary != nil {
		f.Content, f.Encoding = base64.StdEncoding.EncodeToString(binary), encodingBase64
	}
	return f, nil
}

// A Write replaces a whole file.
type Write struct {
	Path     string `json:"path" jsonschema:"Relative to the workspace's directory. Missing directories are created."`
	Content  string `json:"content" jsonschema:"The whole file, as plain text."`
	Encoding string `json:"encoding,omitempty" jsonschema:"base64 for a binary file. By default text."`
}

// Written is the outcome of a Write.
type Written struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
}

// Write writes a file of a workspace atomically.
func (fs *Files) Write(ctx context.Context, c *auth.Identity, name string, w Write) (Written, error) {
	req := &agentv1.WriteFileRequest{Path: w.Path}
	switch w.Encoding {
	case "", encodingText:
		req.Content = &agentv1.WriteFileRequest_Text{Text: w.Content}
	case encodingBase64:
		binary, err := base64.StdEncoding.DecodeString(w.Content)
		if err != nil {
			return Written{}, fault.Invalid.Errorf("content is not base64 (%w): leave encoding out to write plain text", err)
		}
		req.Content = &agentv1.WriteFileRequest_Binary{Binary: binary}
	default:
		return Written{}, fault.Invalid.Errorf("encoding %q is not text or base64", w.Encoding)
	}
	client, err := fs.agents.Client(ctx, c, name)
	if err != nil {
		return Written{}, err
	}
	resp, err := client.WriteFile(ctx, req)
	return Written{Path: w.Path, Size: resp.GetSize()}, fs.agents.Error(err)
}

// An Edit replaces text in a file.
type Edit struct {
	Path       string `json:"path" jsonschema:"Relative to the workspace's directory."`
	OldText    string `json:"old_text" jsonschema:"The exact text to replace. It must occur once."`
	NewText    string `json:"new_text" jsonschema:"What to put in its place."`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"Replace every occurrence."`
}

// Edited is the outcome of an Edit.
type Edited struct {
	Path         string `json:"path"`
	Replacements int32  `json:"replacements"`
}

// Edit edits a file of a workspace atomically.
func (fs *Files) Edit(ctx context.Context, c *auth.Identity, name string, e Edit) (Edited, error) {
	client, err := fs.agents.Client(ctx, c, name)
	if err != nil {
		return Edited{}, err
	}
	resp, err := client.EditFile(ctx, &agentv1.EditFileRequest{Path: e.Path, OldText: e.OldText, NewText: e.NewText, ReplaceAll: e.ReplaceAll})
	return Edited{Path: e.Path, Replacements: resp.GetReplacements()}, fs.agents.Error(err)
}

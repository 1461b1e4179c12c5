//go:build unix

package agent

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

func (f fixture) put(t *testing.T, name, content string) {
	must(0, os.WriteFile(filepath.Join(f.dir, name), []byte(content), 0o750))(t)
}

func (f fixture) get(t *testing.T, name string) string {
	return string(must(os.ReadFile(filepath.Join(f.dir, name)))(t))
}

func (f fixture) write(t *testing.T, path, text string) error {
	_, err := f.WriteFile(t.Context(), &agentv1.WriteFileRequest{Path: path, Content: &agentv1.WriteFileRequest_Text{Text: text}})
	return err
}

func TestFilesStayInside(t *testing.T) {
	f := serve(t)
	outside := t.TempDir()
	secret := filepath.Join(outside, "secret")
	must(0, os.WriteFile(secret, []byte("x"), 0o600))(t)
	relative := must(filepath.Rel(f.dir, secret))(t)
	for link, target := range map[string]string{"abs": secret, "rel": relative, "dir": outside, "dangling": outside + "/new"} {
		must(0, os.Symlink(target, filepath.Join(f.dir, link)))(t)
	}
	for _, path := range []string{secret, relative, "abs", "rel", "dir/secret", "dangling", "a/../../x", "~/x", f.dir + "/../x", f.dir + "2"} {
		_, err := f.ReadFile(t.Context(), &agentv1.ReadFileRequest{Path: path})
		wantError(t, err, "outside the workspace")
		_, err = f.ListDirectory(t.Context(), &agentv1.ListDirectoryRequest{Path: path})
		wantError(t, err, "outside the workspace")
		_, err = f.EditFile(t.Context(), &agentv1.EditFileRequest{Path: path, OldText: "x"})
		wantError(t, err, "outside the workspace")
		wantError(t, f.write(t, path, "y"), "outside the workspace")
	}
}

func TestOddFilesDoNotHang(t *testing.T) {
	f := serve(t)
	must(0, syscall.Mkfifo(filepath.Join(f.dir, "fifo"), 0o600))(t)
	must(0, os.Symlink("loop", filepath.Join(f.dir, "loop")))(t)
	for path, want := range map[string]string{"fifo": "not a regular file", "loop": "loop", ".": "directory"} {
		_, err := f.ReadFile(t.Context(), &agentv1.ReadFileRequest{Path: path})
		wantError(t, err, want)
		wantError(t, f.write(t, path, "y"), want)
	}
	wantError(t, f.write(t, "new/", "y"), "names a directory")
}

func TestWriteKeepsWhatTheFileWas(t *testing.T) {
	f := serve(t)
	f.put(t, "run.bat", "\xef\xbb\xbfa\r\nb\r\n")
	must(0, os.Symlink(filepath.Join(f.dir, "run.bat"), filepath.Join(f.dir, "link")))(t)
	must(0, f.write(t, "link", "c\nd\n"))(t)
	if got := f.get(t, "run.bat"); got != "\xef\xbb\xbfc\r\nd\r\n" {
		t.Errorf("content = %q", got)
	}
	if mode := must(os.Stat(filepath.Join(f.dir, "run.bat")))(t).Mode(); mode != 0o750 {
		t.Errorf("mode = %v", mode)
	}
	must(0, f.write(t, filepath.Join(f.dir, "x/y/z"), "deep"))(t)
	var listed []string
	for _, e := range must(f.ListDirectory(t.Context(), &agentv1.ListDirectoryRequest{}))(t).Entries {
		listed = append(listed, e.Name+":"+e.Type)
	}
	if got := strings.Join(listed, " "); got != "link:symlink run.bat:file x:directory" {
		t.Errorf("entries = %s", got)
	}
}

func TestRead(t *testing.T) {
	f := serve(t)
	f.put(t, "lines", "1\n2\r\n3\n4")
	got := must(f.ReadFile(t.Context(), &agentv1.ReadFileRequest{Path: "lines", StartLine: 2, EndLine: 3}))(t)
	if got.GetText() != "2\r\n3\n" || got.TotalLines != 4 {
		t.Errorf("range = %v", got)
	}
	_, err := f.ReadFile(t.Context(), &agentv1.ReadFileRequest{Path: "lines", StartLine: 9})
	wantError(t, err, "has 4 lines")

	for name, content := range map[string]string{"one line": strings.Repeat("€", filePage), "binary": strings.Repeat("\x00\x89", filePage+1)} {
		f.put(t, name, content)
		var all string
		for req := (&agentv1.ReadFileRequest{Path: name}); ; {
			page := must(f.ReadFile(t.Context(), req))(t)
			all += page.GetText() + string(page.GetBinary())
			req.Offset = page.NextOffset
			if req.Offset == 0 {
				break
			}
		}
		if all != content {
			t.Errorf("%s: pages hold %d bytes, want %d", name, len(all), len(content))
		}
	}
}

func TestEdit(t *testing.T) {
	f := serve(t)
	for _, tt := range []struct {
		file, old, new string
		all            bool
		want, err      string
	}{
		{file: "a\nb\nc\n", old: "b", new: "x\ny", want: "a\nx\ny\nc\n"},
		{file: "a\r\nb\r\nc\r\n", old: "a\nb", new: "x\ny\nz", want: "x\r\ny\r\nz\r\nc\r\n"},
		{file: "a\r\nb\nc\nd\r\ne\r\n", old: "b\r\nc", new: "x\r\ny", want: "a\r\nx\ny\nd\r\ne\r\n"},
		{file: "\xff\xfea\x00\n\x00", old: "a", new: "é", want: "\xff\xfe\xe9\x00\n\x00"},
		{file: "a\r\na\r\n", old: "a", new: "b", all: true, want: "b\r\nb\r\n"},
		{file: "a\nb\na\n", old: "a", err: "2 times, starting on lines 1, 3"},
		{file: "aaa", old: "aa", err: "2 times"},
		{file: "x\n\tif  a {\n", old: "  if a {", err: "line 2 resembles"},
		{file: "caf\xe9", old: "caf", new: "th", want: "th\xe9"},
		{file: "caf\xe9", old: "caf", new: "茶", err: "Windows 1252"},
		{file: "caf\xe9 \x80\n", old: "café", new: "thé €", want: "th\xe9 \x80 \x80\n"},
		{file: "\x81caf\xe9", old: "caf", new: "th", want: "\x81th\xe9"},
		{file: "a\x00", old: "a", err: "not UTF-8"},
		{file: "a", err: "empty"},
	} {
		f.put(t, "f", tt.file)
		_, err := f.EditFile(t.Context(), &agentv1.EditFileRequest{Path: "f", OldText: tt.old, NewText: tt.new, ReplaceAll: tt.all})
		if tt.err != "" {
			wantError(t, err, tt.err)
			tt.want = tt.file
		}
		if got := f.get(t, "f"); got != tt.want {
			t.Errorf("%q: got %q, %v; want %q", tt.file, got, err, tt.want)
		}
	}
}

func TestImport(t *testing.T) {
	f := serve(t)
	f.put(t, "old", "")
	source := fixture{dir: t.TempDir()}
	must(0, os.Mkdir(filepath.Join(source.dir, "d"), 0o755))(t)
	big := strings.Repeat("x", 1<<20)
	source.put(t, "d/big", big)
	must(0, os.Symlink("d/big", filepath.Join(source.dir, "link")))(t)
	must(0, f.Import(t.Context(), os.DirFS(source.dir)))(t)
	if f.get(t, "link") != big {
		t.Error("the link does not lead to the file")
	}
	if _, err := os.Stat(filepath.Join(f.dir, "old")); err == nil {
		t.Error("the old file is still there")
	}
}

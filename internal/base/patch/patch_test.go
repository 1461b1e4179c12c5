package patch_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/patchbay/patchbay/internal/base/patch"
)

// files maps paths to contents. In a change, gone removes a file. A content that begins with linkTo makes a link.
type files map[string]string

const (
	gone   = "(gone)"
	linkTo = "(link) "
)

func TestMain(m *testing.M) {
	os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-C", dir, "-c", "user.name=T", "-c", "user.email=t@example.com"}, args...)...)
	output, err := cmd.Output()
	check(t, err)
	return string(output)
}

func write(t *testing.T, dir string, change files) {
	t.Helper()
	// All that goes is removed first, so that a file and a folder can trade names.
	for name := range change {
		path := filepath.Join(dir, name)
		if os.Remove(path) == nil {
			_ = os.Remove(filepath.Dir(path)) // It stays unless it is empty.
		}
	}
	for name, content := range change {
		path := filepath.Join(dir, name)
		if content == gone {
			continue
		}
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, linkTo); isLink {
			check(t, os.Symlink(target, path))
		} else {
			check(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
}

func repository(t *testing.T, start files) string {
	dir := t.TempDir()
	write(t, dir, start)
	git(t, dir, "init")
	git(t, dir, "add", "--all")
	git(t, dir, "commit", "--allow-empty", "--message=Start")
	return dir
}

// diff returns the patch for a change, which it makes in a repository of its own.
func diff(t *testing.T, start, change files) string {
	dir := repository(t, start)
	write(t, dir, change)
	git(t, dir, "add", "--all")
	return git(t, dir, "diff", "--cached", "--binary", "--find-renames")
}

func read(t *testing.T, dir string) files {
	all := files{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == ".git" {
			return fs.SkipDir
		} else if target, notLink := os.Readlink(filepath.Join(dir, name)); notLink == nil {
			all[name] = linkTo + target
		} else if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(filepath.Join(dir, name))
			all[name] = string(content)
		}
		return err
	}))
	return all
}

func TestParse(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the names are not valid there")
	}
	const moved = "the same\nlines\nin both\n"
	var got []string
	for _, f := range patch.Parse(diff(t,
		files{"a b/q.sql": "-- old\nselect 1;\n", "from": moved, "old": "x"},
		files{"a b/q.sql": "++ new\nselect 1;\n", "from": gone, "to é": moved, "old": gone, "tab\tbed": "", "z.png": "\x00\x01"})) {
		line := fmt.Sprintf("%q<%q new=%t deleted=%t binary=%t +%d -%d", f.Path, f.OldPath, f.IsNew, f.IsDeleted, f.IsBinary, f.Additions, f.Deletions)
		for l := range f.Lines() {
			line += fmt.Sprintf(" %c%d,%d:%.6s", l.Kind, l.Old, l.New, l.Text)
		}
		got = append(got, line)
	}
	if diff := cmp.Diff([]string{
		`"a b/q.sql"<"a b/q.sql" new=false deleted=false binary=false +1 -1 @0,0:@@ -1, -1,0:-- old +0,1:++ new  2,2:select`,
		`"old"<"old" new=false deleted=true binary=false +0 -1 @0,0:@@ -1  -1,0:x \0,0: No ne`,
		`"tab\tbed"<"tab\tbed" new=true deleted=false binary=false +0 -0`,
		`"to é"<"from" new=false deleted=false binary=false +0 -0`,
		`"z.png"<"z.png" new=true deleted=false binary=true +0 -0`,
	}, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestApplyLosesNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("links need a privilege there")
	}
	const text = "1\n2\n3\n4\n5\n6\n7\n"
	with := strings.Replace
	start := files{"a": text, "dir/b": "b\n", "bin": "\x00base", "sub/link": linkTo + "old"}
	for name, c := range map[string]struct {
		ours, theirs files
		// earlier is a version of theirs that was applied before, and afterEarlier what we changed then.
		earlier, afterEarlier files
		// want is what differs from start afterwards.
		want                files
		conflicts, leftOver []string
	}{
		"a clean checkout": {
			theirs: files{"a": gone, "moved": text, "new/c": "c \r\n", "bin": "\x00theirs"},
			want:   files{"a": gone, "moved": text, "new/c": "c \r\n", "bin": "\x00theirs"},
		},
		"nearby changes": {
			ours: files{"a": with(text, "2", "ours", 1)}, theirs: files{"a": with(text, "4", "theirs", 1)},
			want: files{"a": "1\nours\n3\ntheirs\n5\n6\n7\n"},
		},
		"the same line": {
			ours: files{"dir/b": "ours\n"}, theirs: files{"dir/b": "theirs\n", "c": "c\n"},
			want: files{"dir/b": "<<<<<<< ours\nours\n=======\ntheirs\n>>>>>>> theirs\n", "c": "c\n"}, conflicts: []string{"dir/b"},
		},
		"the same new file": {
			ours: files{"c": "ours\n"}, theirs: files{"c": "theirs\n"},
			want: files{"c": "<<<<<<< ours\nours\n=======\ntheirs\n>>>>>>> theirs\n"}, conflicts: []string{"c"},
		},
		"a binary file": {
			ours: files{"bin": "\x00ours", "bin.theirs": "taken"}, theirs: files{"bin": "\x00theirs"},
			want: files{"bin": "\x00ours", "bin.theirs": "taken", "bin.theirs2": "\x00theirs"}, conflicts: []string{"bin"},
		},
		"deleted on one side": {
			ours: files{"a": gone, "dir/b": "ours\n"}, theirs: files{"a": text + "8\n", "dir/b": gone, "c": "c\n"},
			want: files{"a": gone, "a.theirs": text + "8\n", "dir/b": "ours\n", "c": "c\n"}, conflicts: []string{"a", "dir/b"},
		},
		"a renamed file that we changed": {
			ours: files{"a": with(text, "1", "ours", 1)}, theirs: files{"a": gone, "moved": text + "8\n"},
			want: files{"a": gone, "moved": with(text, "1", "ours", 1) + "8\n"},
		},
		"a rename to a name that we use": {
			ours: files{"moved": "ours\n"}, theirs: files{"a": gone, "moved": text},
			want: files{"moved": "ours\n"}, conflicts: []string{"moved"},
		},
		"a rename with changes to a name that we use": {
			ours: files{"moved": "ours\n"}, theirs: files{"a": gone, "moved": text + "8\n"},
			want: files{"moved": "ours\n", "moved.theirs": text + "8\n"}, conflicts: []string{"moved"},
		},
		"a renamed file that we deleted": {
			ours: files{"a": gone}, theirs: files{"a": gone, "moved": text},
			want: files{"a": gone}, conflicts: []string{"moved"},
		},
		"links": {
			ours:   files{"sub/link": linkTo + "ours", "a": "ours\n", "c": linkTo + "ours"},
			theirs: files{"sub/link": linkTo + "theirs", "a": linkTo + "theirs", "c": "theirs\n", "bin": linkTo + "a"},
			want: files{
				"sub/link": linkTo + "ours", "sub/link.theirs": "theirs", "a": "ours\n", "a.theirs": "theirs",
				"c": linkTo + "ours", "c.theirs": "theirs\n", "bin": linkTo + "a",
			},
			conflicts: []string{"a", "c", "sub/link"},
		},
		"files and folders that trade names": {
			ours:   files{"c/ours": "ours\n", "d": "ours\n"},
			theirs: files{"dir/b": gone, "dir": "now a file\n", "a": gone, "a/a": text, "c": "theirs\n", "d/e": "theirs\n"},
			want: files{
				"dir/b": gone, "dir": "now a file\n", "a": gone, "a/a": text,
				"c/ours": "ours\n", "c.theirs": "theirs\n", "d": "ours\n", "e.theirs": "theirs\n",
			},
			conflicts: []string{"c", "d/e"},
		},
		"a later version": {
			earlier:      files{"a": with(text, "7", "first", 1), "c": "first\n", "dir/b": "first\n", "bin": "\x00first", "d": "dropped\n"},
			afterEarlier: files{"a": "ours\n2\n3\n4\n5\n6\nfirst\n", "dir/b": "b\n"},
			theirs:       files{"a": with(text, "7", "second", 1), "c": "second\n", "dir/b": "first\n", "bin": "\x00second"},
			want:         files{"a": "ours\n2\n3\n4\n5\n6\nsecond\n", "c": "second\n", "dir/b": "first\n", "bin": "\x00second", "d": "dropped\n"},
			leftOver:     []string{"d"},
		},
		"a later version of what we changed since": {
			earlier: files{"c": "first\n"}, afterEarlier: files{"c": "ours\n"}, theirs: files{"c": "second\n"},
			want: files{"c": "<<<<<<< ours\nours\n=======\nsecond\n>>>>>>> theirs\n"}, conflicts: []string{"c"},
		},
		"the same version again": {
			earlier: files{"a": linkTo + "bin", "dir/b": gone, "dir": "now a file\n"},
			theirs:  files{"a": linkTo + "bin", "dir/b": gone, "dir": "now a file\n"},
			want:    files{"a": linkTo + "bin", "dir/b": gone, "dir": "now a file\n"},
		},
		"applied already": {
			ours:   files{"a": gone, "moved": text, "c": "c\n", "dir/b": gone, "bin": "\x00theirs"},
			theirs: files{"a": gone, "moved": text, "c": "c\n", "dir/b": gone, "bin": "\x00theirs"},
			want:   files{"a": gone, "moved": text, "c": "c\n", "dir/b": gone, "bin": "\x00theirs"},
		},
	} {
		for _, committed := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, committed=%t", name, committed), func(t *testing.T) {
				t.Parallel()
				dir := repository(t, start)
				write(t, dir, c.ours)
				if committed {
					git(t, dir, "add", "--all")
					git(t, dir, "commit", "--allow-empty", "--message=Ours")
				}
				index := git(t, dir, "ls-files", "--stage")
				if c.earlier != nil {
					_, err := patch.Apply(t.Context(), dir, patch.Version{Text: diff(t, start, c.earlier)})
					check(t, err)
					write(t, dir, c.afterEarlier)
				}
				result, err := patch.Apply(t.Context(), filepath.Join(dir, "sub"), patch.Version{Text: diff(t, start, c.theirs)})
				check(t, err)
				if !slices.Equal(result.LeftOver, c.leftOver) {
					t.Errorf("left over = %v", result.LeftOver)
				}
				want := t.TempDir()
				write(t, want, start)
				write(t, want, c.want)
				if diff := cmp.Diff(read(t, want), read(t, dir)); diff != "" {
					t.Errorf("(-want +got)\n%s", diff)
				}
				if !slices.EqualFunc(result.Conflicts, c.conflicts, func(got patch.Conflict, path string) bool { return got.Path == path }) {
					t.Errorf("conflicts = %v", result.Conflicts)
				}
				if git(t, dir, "ls-files", "--stage") != index {
					t.Error("the index has changed")
				}
			})
		}
	}
}

func TestApplyToAnotherHistory(t *testing.T) {
	dir := repository(t, files{"a": "unrelated\n"})
	text := diff(t, files{"a": "old\n"}, files{"a": "new\n"})
	result, err := patch.Apply(t.Context(), dir, patch.Version{Text: text})
	if got := read(t, dir); err != nil || len(result.Conflicts) != 1 || !cmp.Equal(got, files{"a": "unrelated\n", "a.rej": text}) {
		t.Errorf("got %v with %v, %v", got, result, err)
	}
	if _, err := patch.Apply(t.Context(), dir, patch.Version{Text: "diff --git a/../x b/../x\nnew file mode 100644\n"}); err == nil {
		t.Error("a path outside the checkout was taken")
	}
}

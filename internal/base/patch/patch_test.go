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

// files maps paths to contents. In a change, gone removes a file.
type files map[string]string

const gone = "(gone)"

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
	for name, content := range change {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if content == gone {
			check(t, os.Remove(path))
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
	const text = "1\n2\n3\n4\n5\n6\n7\n"
	with := strings.Replace
	start := files{"a": text, "dir/b": "b\n", "bin": "\x00base"}
	for name, c := range map[string]struct {
		ours, theirs files
		// want is what differs from start afterwards.
		want      files
		conflicts []string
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
				conflicts, err := patch.Apply(t.Context(), filepath.Join(dir, "dir"), diff(t, start, c.theirs))
				check(t, err)
				want := t.TempDir()
				write(t, want, start)
				write(t, want, c.want)
				if diff := cmp.Diff(read(t, want), read(t, dir)); diff != "" {
					t.Errorf("(-want +got)\n%s", diff)
				}
				if !slices.EqualFunc(conflicts, c.conflicts, func(got patch.Conflict, path string) bool { return got.Path == path }) {
					t.Errorf("conflicts = %v", conflicts)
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
	conflicts, err := patch.Apply(t.Context(), dir, text)
	if got := read(t, dir); err != nil || len(conflicts) != 1 || !cmp.Equal(got, files{"a": "unrelated\n", "a.rej": text}) {
		t.Errorf("got %v with %v, %v", got, conflicts, err)
	}
	if _, err := patch.Apply(t.Context(), dir, "diff --git a/../x b/../x\nnew file mode 100644\n"); err == nil {
		t.Error("a path outside the checkout was taken")
	}
}

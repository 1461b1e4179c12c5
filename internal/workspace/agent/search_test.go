//go:build unix

package agent

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

func writeTree(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		name = filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(name), 0o700) != nil || os.WriteFile(name, []byte(content), 0o600) != nil {
			t.Fatal("cannot write", name)
		}
	}
}

func serveTree(t *testing.T) fixture {
	f := serve(t)
	writeTree(t, f.dir, map[string]string{
		".gitignore":        "\uFEFF*.log\r\nbuild/\r\n",
		".git/info/exclude": "private\n",
		".git/config":       "needle",
		"a.go":              "one\r\nNeedle two\r\nthree\r\nfour\r\nfive\r\nneedle six\r\n",
		"a.log":             "needle",
		"binary":            "needle\x00",
		"build/out.go":      "needle",
		"private":           "needle",
		"src/.gitignore":    "!keep.log\n/gen.go\n",
		"src/gen.go":        "needle",
		"src/keep.log":      "needle",
		"src/lib/gen.go":    "needle",
		"src/lib/x.log":     "needle",
		"text/latin1":       "caf\xe9",
		"text/utf16":        "\xff\xfec\x00a\x00f\x00\xe9\x00",
	})
	outside := t.TempDir()
	writeTree(t, outside, map[string]string{"secret.go": "needle"})
	must(0, os.Symlink(outside, filepath.Join(f.dir, "out")))(t)
	must(0, syscall.Mkfifo(filepath.Join(f.dir, "fifo"), 0o600))(t)
	return f
}

func TestGrep(t *testing.T) {
	f := serveTree(t)
	for req, want := range map[*agentv1.GrepRequest]string{
		{Pattern: "needle"}: "a.go:6 src/keep.log:1 src/lib/gen.go:1",
		{Pattern: "NEEDLE", IgnoreCase: true, Glob: "*.go"}:  "a.go:2 a.go:6 src/lib/gen.go:1",
		{Pattern: "needle", Glob: "!*.go"}:                   "src/keep.log:1",
		{Pattern: "needle", Path: "src/lib"}:                 "src/lib/gen.go:1",
		{Pattern: "needle", Path: "src", Glob: "lib/*"}:      "src/lib/gen.go:1",
		{Pattern: "needle", Path: "build"}:                   "build/out.go:1",
		{Pattern: "needle", Path: "a.log"}:                   "a.log:1",
		{Pattern: `^(one|fi\w+)$`}:                           "a.go:1 a.go:5",
		{Pattern: `^\w{4}$|absent`, Path: "a.go"}:            "a.go:4 a.go:5",
		{Pattern: `(absent)?three`}:                          "a.go:3",
		{Pattern: "two|three|six", Path: "a.go", Context: 1}: "a.go-1 a.go:2 a.go:3 a.go-4 a.go-5 a.go:6",
		{Pattern: "café"}:                                    "text/latin1:1 text/utf16:1",
		{Pattern: "^caf"}:                                    "text/latin1:1 text/utf16:1",
	} {
		var got []string
		for _, line := range must(f.Grep(t.Context(), req))(t).Lines {
			got = append(got, fmt.Sprint(line.Path, map[bool]string{false: ":", true: "-"}[line.IsContext], line.Number))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%v: got %q, want %q", req, got, want)
		}
	}
	for req, want := range map[*agentv1.GrepRequest]string{
		{Pattern: "f("}:               "missing closing )",
		{}:                            "not empty",
		{Pattern: "a", Path: "out"}:   "outside the workspace",
		{Pattern: "a", Path: "gone"}:  "does not exist",
		{Pattern: "a", Glob: "[a"}:    "not a pattern for files",
		{Pattern: "a", Context: 1000}: "context must be",
	} {
		_, err := f.Grep(t.Context(), req)
		wantError(t, err, want)
	}
}

func TestGlob(t *testing.T) {
	f := serveTree(t)
	for pattern, want := range map[string]string{
		"*.go":              "a.go src/lib/gen.go",
		"./*.go":            "a.go",
		"src/**/*.{go,log}": "src/keep.log src/lib/gen.go",
		f.dir + "/text/l*":  "text/latin1",
		"out/*":             "",
	} {
		got := must(f.Glob(t.Context(), &agentv1.GlobRequest{Pattern: pattern}))(t).Paths
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q", pattern, got)
		}
	}
	_, err := f.Glob(t.Context(), &agentv1.GlobRequest{Pattern: "../*"})
	wantError(t, err, "outside the workspace")
}

func TestSearchesAreCapped(t *testing.T) {
	f := serve(t)
	files := map[string]string{"long": strings.Repeat("é", 5000) + "needle" + strings.Repeat("é", 5000)}
	for i := range maxEntries + 1 {
		files[fmt.Sprintf("many/%04d", i)] = "hay"
	}
	writeTree(t, f.dir, files)
	many := must(f.Grep(t.Context(), &agentv1.GrepRequest{Pattern: "hay"}))(t)
	if !many.Truncated || len(many.Lines) != maxGrepLines || many.Lines[maxGrepLines-1].Path != "many/0499" {
		t.Errorf("got %d lines, truncated: %t", len(many.Lines), many.Truncated)
	}
	long := must(f.Grep(t.Context(), &agentv1.GrepRequest{Pattern: "needle"}))(t).Lines[0].Text
	if !strings.Contains(long, "éneedleé") || len(long) > maxGrepLine+2*len("…") {
		t.Errorf("a long line gave %q", long)
	}
	paths := must(f.Glob(t.Context(), &agentv1.GlobRequest{Pattern: "*"}))(t)
	if !paths.Truncated || len(paths.Paths) != maxEntries {
		t.Errorf("got %d paths, truncated: %t", len(paths.Paths), paths.Truncated)
	}
}

func TestLatin1AndLineNumbers(t *testing.T) {
	f := serve(t)
	const stored = "a\ncaf\xe9 \x80\r\nc"
	f.put(t, "f", stored)
	read := must(f.ReadFile(t.Context(), &agentv1.ReadFileRequest{Path: "f", StartLine: 2, LineNumbers: true}))(t)
	if read.GetText() != "     2\tcafé €\r\n     3\tc" || read.Charset != "Windows 1252" {
		t.Errorf("got %v", read)
	}
	if got := must(f.ReadFile(t.Context(), &agentv1.ReadFileRequest{Path: "f", Exact: true}))(t).GetBinary(); string(got) != stored {
		t.Errorf("the exact bytes are %q", got)
	}
	for _, c := range []struct{ text, want string }{{text: "thé", want: "th\xe9"}, {text: "茶", want: "茶"}} {
		must(0, f.write(t, "f", c.text))(t)
		if got := f.get(t, "f"); got != c.want {
			t.Errorf("%q was written as %q", c.text, got)
		}
	}

	f.put(t, "f", strings.Repeat("x\n", filePage))
	second := must(f.ReadFile(t.Context(), &agentv1.ReadFileRequest{Path: "f", StartLine: 3, Offset: filePage, LineNumbers: true}))(t)
	if want := fmt.Sprintf("%6d\tx\n", 3+filePage/2); !strings.HasPrefix(second.GetText(), want) || len(second.GetText()) > 2*filePage {
		t.Errorf("a later page has %d bytes, and starts with %.20q", len(second.GetText()), second.GetText())
	}
}

// BenchmarkGrep searches 50,000 files of 4 KB, beside git and ripgrep if they are installed.
func BenchmarkGrep(b *testing.B) {
	dir := b.TempDir()
	files := map[string]string{".gitignore": "*.log\nnode_modules/\n/dist\n"}
	filler := strings.Repeat("\tif err := handle(request, options); err != nil { return err }\n", 64)
	for i := range 50_000 {
		name := fmt.Sprintf("pkg%d/sub%d/file%d.go", i/1000, i/25%40, i)
		files[name] = filler
		if i%1000 == 0 {
			files[name] += "func findNeedle() {}\n"
		}
	}
	writeTree(b, dir, files)
	run := func(b *testing.B, argv ...string) {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir = dir
		if _, err := cmd.Output(); err != nil {
			b.Skip(err)
		}
	}
	run(b, "sh", "-c", "git init -q && git add --intent-to-add .")
	server, err := New(Options{Dir: dir})
	if err != nil {
		b.Fatal(err)
	}
	defer server.root.Close()
	for name, pattern := range map[string]string{"word": "findNeedle", "expression": `func [a-z]+Needle\(`} {
		b.Run(name+"/patchbay", func(b *testing.B) {
			reportFastest(b, func() {
				resp, err := server.Grep(b.Context(), &agentv1.GrepRequest{Pattern: pattern})
				if err != nil || len(resp.Lines) != 50 {
					b.Fatal(resp, err)
				}
			})
		})
		for tool, argv := range map[string][]string{"git": {"git", "grep", "-nE", pattern}, "ripgrep": {"rg", "-n", pattern, "."}} {
			b.Run(name+"/"+tool, func(b *testing.B) { reportFastest(b, func() { run(b, argv...) }) })
		}
	}
}

// reportFastest reports the least elapsed time and the least processor time that work took, with its child processes.
func reportFastest(b *testing.B, work func()) {
	processorTime := func() (total time.Duration) {
		for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
			var usage syscall.Rusage
			if err := syscall.Getrusage(who, &usage); err != nil {
				b.Fatal(err)
			}
			total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		}
		return total
	}
	elapsed, processor := time.Hour, time.Hour
	for b.Loop() {
		start, used := time.Now(), processorTime()
		work()
		elapsed, processor = min(elapsed, time.Since(start)), min(processor, processorTime()-used)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(elapsed.Seconds(), "s")
	b.ReportMetric(processor.Seconds(), "cpu-s")
}

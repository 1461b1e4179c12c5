//go:build unix

package sources

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/seeded"
)

// A tree is a scratch folder with a repository in repo/ and a home in home/.
type tree struct {
	testing.TB
	root string
}

func newTree(tb testing.TB, files map[string]string) tree {
	root, err := filepath.EvalSymlinks(tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	tr := tree{tb, root}
	tr.write("repo/.git/HEAD", "ref: refs/heads/main\n")
	tr.write("home/.profile", "")
	for name, text := range files {
		tr.write(name, text)
	}
	return tr
}

func (tr tree) path(name string) string { return filepath.Join(tr.root, name) }

func (tr tree) must(err error) {
	tr.Helper()
	if err != nil {
		tr.Fatal(err)
	}
}

// write makes a file, or a link if text starts with an arrow.
func (tr tree) write(name, text string) {
	tr.Helper()
	tr.must(os.MkdirAll(filepath.Dir(tr.path(name)), 0o755))
	if target, ok := strings.CutPrefix(text, "-> "); ok {
		tr.must(os.Symlink(tr.path(target), tr.path(name)))
		return
	}
	tr.must(os.WriteFile(tr.path(name), []byte(text), 0o644))
}

func (tr tree) open(dir string) *Tracker {
	tr.Helper()
	t, err := Open(Options{Dir: tr.path(dir), Home: tr.path("home"), State: tr.path("state/sources")})
	tr.must(err)
	return t
}

func (tr tree) list(s *Snapshot) []string {
	var lines []string
	for _, r := range s.Resources {
		lines = append(lines, fmt.Sprint(strings.Replace(r.ID, tr.root+"/", "", 1), " ", r.Status))
	}
	return lines
}

func (tr tree) expect(s *Snapshot, want ...string) {
	tr.Helper()
	if diff := cmp.Diff(want, tr.list(s)); diff != "" {
		tr.Errorf("resources (-want +got):\n%s", diff)
	}
}

func skill(name string) string {
	return "---\nname: " + name + "\ndescription: Does " + name + "\n---\nSteps of " + name + "\n"
}

func TestResolve(t *testing.T) {
	tr := newTree(t, map[string]string{
		"AGENTS.md":                "above the repository",
		"repo/AGENTS.md":           "# Root",
		"repo/CLAUDE.md":           "-> repo/AGENTS.md",
		"repo/.gitignore":          "build/\n",
		"repo/other/AGENTS.md":     "a sibling",
		"repo/app/.cursorrules":    "app rules",
		"repo/app/api/AGENTS.md":   "# API\nnested rules",
		"repo/app/build/AGENTS.md": "ignored",
		"repo/app/.mcp.json": `{"mcpServers": {"db": {"command": "db", "env": {"K": "hunter2"}}, ` +
			`"bad": {"command": "x", "env": "hunter2"},}} // hunter2`,
		"repo/app/.claude/skills/deploy/SKILL.md": skill("deploy"),
		"repo/app/.codex/skills/linked":           "-> home/dotfiles/linked",
		"repo/app/skills/broken/SKILL.md":         "no front matter",
		"home/dotfiles/linked/SKILL.md":           skill("linked"),
		"home/.agents/skills/deploy/SKILL.md":     skill("deploy"),
		"home/.claude/skills/linked":              "-> home/dotfiles/linked",
	})
	snap := tr.open("repo/app").Snapshot()
	tr.expect(snap,
		"instruction_file:repo/AGENTS.md ok",
		"instruction_file:repo/app/.cursorrules ok",
		"mcp_config:repo/app/.mcp.json ok",
		"skill:repo/app/skills/broken/SKILL.md invalid",
		"skill:repo/app/.claude/skills/deploy/SKILL.md ok",
		"skill:repo/app/.codex/skills/linked/SKILL.md ok",
		"skill:home/.agents/skills/deploy/SKILL.md excluded",
		"mcp_server:repo/app/.mcp.json#bad invalid",
		"mcp_server:repo/app/.mcp.json#db ok",
		"instruction_file:repo/app/api/AGENTS.md ok",
	)
	data, _ := json.Marshal(snap)
	if strings.Contains(string(data), "hunter2") || strings.Contains(string(data), "nested rules") {
		t.Errorf("the snapshot holds a secret or a nested file's text: %s", data)
	}
	if doc, err := snap.Read(Query{Name: "api"}); err != nil || doc.Content != "# API\nnested rules" {
		t.Errorf("nested file = %+v, %v", doc, err)
	}
	for ref, want := range map[string]string{"./api/": "# API\nnested rules", "api/AGENTS.md": "# API\nnested rules", "AGENTS.md": "# Root"} {
		if doc, err := snap.Read(Query{Name: ref}); err != nil || doc.Content != want {
			t.Errorf("%s = %+v, %v", ref, doc, err)
		}
	}
	if d := snap.Declarations(); len(d) != 1 || string(d[0].Entry) != `{"command":"db","env":{"K":"hunter2"}}` {
		t.Errorf("declarations = %s", d)
	}
}

func TestFailuresStayListed(t *testing.T) {
	tr := newTree(t, map[string]string{
		"repo/AGENTS.md":           strings.Repeat("x", MaxResourceBytes+1),
		"repo/CLAUDE.md":           "-> repo/CLAUDE.md",
		"repo/.cursorrules":        "-> home/.ssh/id",
		"repo/.mcp.json":           `{"mcpServers": hunter2}`,
		"repo/a/AGENTS.md":         "-> repo/.mcp.json",
		"repo/b/AGENTS.md":         "\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x03",
		"repo/skills/out":          "-> elsewhere",
		"repo/skills/pipe/example": "",
		"elsewhere/SKILL.md":       skill("hunter2"),
		"home/.ssh/id":             "hunter2",
	})
	tr.must(exec.Command("mkfifo", tr.path("repo/skills/pipe/SKILL.md"), tr.path("repo/.gitignore"), tr.path("repo/.claude")).Run())
	tracker := tr.open("repo")
	snap := tracker.Resync()
	tr.expect(snap,
		"instruction_file:repo/AGENTS.md oversize",
		"instruction_file:repo/CLAUDE.md unreadable",
		"instruction_file:repo/.cursorrules invalid",
		"mcp_config:repo/.mcp.json invalid",
		"skill:repo/skills/out/SKILL.md invalid",
		"skill:repo/skills/pipe/SKILL.md unreadable",
		"instruction_file:repo/a/AGENTS.md invalid",
		"instruction_file:repo/b/AGENTS.md invalid",
	)
	if data, _ := json.Marshal(snap); snap.Version != 1 || strings.Contains(string(data), "hunter2") {
		t.Errorf("want version 1 and no secret: %s", data)
	}
}

func TestCaps(t *testing.T) {
	for _, c := range []struct{ skills, size, wantOK int }{{510, 0, MaxResources}, {40, 60 << 10, 40}} {
		tr := newTree(t, nil)
		for i := range c.skills {
			tr.write(fmt.Sprintf("repo/skills/s%d/SKILL.md", i), skill(fmt.Sprint("s", i))+strings.Repeat("x", c.size))
		}
		count := map[Status]int{}
		for _, r := range tr.open("repo").Snapshot().Resources {
			count[r.Status]++
		}
		if count[OK] != c.wantOK || count[Excluded] != c.skills-c.wantOK {
			t.Errorf("%+v: got %v", c, count)
		}
	}
}

func TestSkillsAsPeopleWriteThem(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split("---\r\ndescription: wide\r\n---\r\nBody\r\n", ""), "\x00") + "\x00"
	for text, want := range map[string]string{
		"\ufeff---\r\nname: s\r\ndescription: plain\r\n--- \r\n\r\nBody\r\n":              "plain",
		"---\nname: s\nstray\ndescription: see\nhttps://x\nWhen to use: now\n---\nBody\n": "see https://x",
		utf16: "wide",
		"---\ndescription: |\n\ttabbed # kept\n---\nBody\n":                              "tabbed # kept",
		"---\n  name : s\n  Description: > one\ntwo\n# a note\n---\nBody\n":              "> one two",
		"---\ndescription: \"say \"hi\" in C:\\dir\"\nv: 1\nv: 2\n---\nBody\n":           `say "hi" in C:\dir`,
		"---\nmetadata:\n  name: a: b\ndescription: \"two\\nlines\" # note\n---\nBody\n": "two lines",
		"\n---\ndescription: Use when: it fails, as in #12 # note\n---\nBody\n":          "Use when: it fails, as in #12",
		"---\ndescription: >-\n  one: 1\n\n  two\nname: s\n---\nBody\n":                  "one: 1 two",
		"---\ndescription: one\n  two: 2\nargument-hint: [a] [b]\n---\nBody\n":           "one two: 2",
		"---\ndescription:\n  on the next line\nmetadata:\n  a: b\n---\nBody\n":          "on the next line",
		"---\ndescription: 'it''s: \"quoted\"'\ntools:\n- a\n- b\n---\nBody\n":           `it's: "quoted"`,
		"---\ndescription: \"Ship it\" means deploy\n---\nBody\n":                        `"Ship it" means deploy`,
		"---\ndescription: \"a # b\"\n---\nBody\n":                                       "a # b",
	} {
		r := newTree(t, map[string]string{"repo/skills/s/SKILL.md": text}).open("repo").Snapshot().Resources[0]
		if r.Name != "s" || r.Description != want || r.Content != "Body" {
			t.Errorf("%q: got %+v", text, r)
		}
	}
}

func TestSupportFiles(t *testing.T) {
	tr := newTree(t, map[string]string{
		"repo/skills/s/SKILL.md":   skill("s"),
		"repo/skills/s/ref/api.md": "reference",
		"repo/skills/s/out":        "-> home/.profile",
	})
	snap := tr.open("repo").Snapshot()
	if doc, err := snap.Read(Query{Name: "s"}); err != nil || doc.Content != "Steps of s" || !slices.Contains(doc.Files, "ref/api.md") {
		t.Errorf("skill = %+v, %v", doc, err)
	}
	if doc, err := snap.Read(Query{Name: "s", File: "ref/api.md"}); err != nil || doc.Content != "reference" {
		t.Errorf("support file = %+v, %v", doc, err)
	}
	for file, want := range map[string]fault.Kind{"../../.git/HEAD": fault.Invalid, "out": fault.Invalid, "ref": fault.Invalid, "none": fault.NotFound} {
		if _, err := snap.Read(Query{Name: "s", File: file}); fault.KindOf(err) != want {
			t.Errorf("%s: got %v, want %v", file, err, want)
		}
	}
}

// TestIgnoreAgreesWithGit takes git itself as the reference.
func TestIgnoreAgreesWithGit(t *testing.T) {
	tr := newTree(t, map[string]string{
		"repo/.gitignore":        "/top\nany/\n*.tmp\ngen/**\n!gen/AGENTS.md\na/**/deep\n{x,y}\nlog?  \n[b-c]in\n",
		"repo/a/.gitignore":      "!any\n/local/AGENTS.md\n",
		"repo/.git/info/exclude": "private\n",
	})
	for dir := range strings.FieldsSeq("top a/top any a/any b/any x.tmp gen gen/sub a/deep a/b/c/deep deep x {x,y} logs bin din a/local local private") {
		tr.write("repo/"+dir+"/AGENTS.md", dir)
	}
	git := exec.Command("sh", "-c", "git init -q . && git ls-files -o --exclude-standard '*AGENTS.md'")
	git.Dir, git.Env = tr.path("repo"), []string{"HOME=" + tr.path("home"), "PATH=" + os.Getenv("PATH")}
	out, err := git.Output()
	tr.must(err)
	var got []string
	for _, r := range tr.open("repo").Snapshot().Resources {
		got = append(got, r.Scope+"/AGENTS.md")
	}
	slices.Sort(got)
	if diff := cmp.Diff(strings.Fields(string(out)), got); diff != "" {
		t.Errorf("(-git +ours):\n%s", diff)
	}
}

func TestAddAndRemove(t *testing.T) {
	tr := newTree(t, map[string]string{
		"home/team/review/SKILL.md": skill("review"),
		"home/notes.txt":            "notes",
		"repo/team":                 "-> home/team",
		"repo/escape":               "-> elsewhere",
		"repo/dangling":             "-> nowhere",
		"elsewhere/AGENTS.md":       "outside",
	})
	tracker := tr.open("repo")
	for _, path := range []string{"~/team", "team", tr.path("home/team") + "/", "~/notes.txt", "later/on", "."} {
		_, err := tracker.Add(path)
		tr.must(err)
	}
	for _, path := range []string{"", "..", "escape", "escape/new", "dangling/new"} {
		if _, err := tracker.Add(path); fault.KindOf(err) != fault.Invalid {
			t.Errorf("Add(%q) = %v", path, err)
		}
	}

	tr.write("repo/later/on", "-> elsewhere")
	tracker = tr.open("repo")
	if got := tracker.Sources(); len(got) != 6 {
		t.Errorf("sources after a restart = %v", got)
	}
	tr.expect(tracker.Snapshot(), "instruction_file:home/notes.txt ok", "instruction_file:repo/later/on invalid", "skill:home/team/review/SKILL.md ok")
	tr.must(errors.Join(tracker.Remove("~/team"), tracker.Remove("later/on")))
	tr.expect(tracker.Snapshot(), "instruction_file:home/notes.txt ok")
	if err := tracker.Remove("~/team"); fault.KindOf(err) != fault.NotFound {
		t.Errorf("removing twice: %v", err)
	}
	if err := tracker.Remove("."); fault.KindOf(err) != fault.Invalid {
		t.Errorf("removing the working directory: %v", err)
	}
}

func TestTrackersShareVersionsAndSources(t *testing.T) {
	tr := newTree(t, map[string]string{"repo/AGENTS.md": "first"})
	running := tr.open("repo")
	versions := []uint64{tr.open("repo").Snapshot().Version}
	tr.write("repo/AGENTS.md", "second")
	versions = append(versions, tr.open("repo").Snapshot().Version, tr.open("repo").Snapshot().Version, running.Resync().Version)
	tr.write("repo/AGENTS.md", "first")
	versions = append(versions, running.Resync().Version)
	if !slices.Equal(versions, []uint64{1, 2, 2, 2, 3}) {
		t.Errorf("versions = %v", versions)
	}

	_, first := tr.open("repo").Add("one")
	_, second := running.Add("two")
	tr.must(errors.Join(first, second))
	if len(running.Sources()) != 5 {
		t.Errorf("sources = %v", running.Sources())
	}
}

func TestServersAreReadAsInTheConfiguration(t *testing.T) {
	tr := newTree(t, map[string]string{"repo/.mcp.json": `{"mcpServers": {"a": {"command": "x", "args": ["--port", 8080]}, ` +
		`"b": {"command": "x", "timeout": []}, "c": 1},
		"servers": {"d": {"serverUrl": "http://localhost:1/mcp"}, "e": {"command": "patchbay", "args": ["mcp"]}}}`})
	snap := tr.open("repo").Snapshot()
	const server = "mcp_server:repo/.mcp.json#"
	tr.expect(snap, "mcp_config:repo/.mcp.json ok", server+"a ok", server+"b invalid", server+"c invalid", server+"d ok", server+"e excluded")
	if got := snap.Resources[2].Error; !strings.Contains(got, `"timeout"`) {
		t.Errorf("error = %q", got)
	}
}

func TestServersStayOutOfTheAggregate(t *testing.T) {
	tracker := newTree(t, map[string]string{"repo/.mcp.json": `{"mcpServers":{"db":{"command":"db"}}}`}).open("repo")
	last := tracker.Snapshot()
	for _, state := range []ServerState{
		{Tools: []Tool{{Name: "q", InputSchema: json.RawMessage(`{"type":"object"}`)}}},
		{Tools: []Tool{{Name: "q", InputSchema: json.RawMessage(`{"type":"object","required":["sql"]}`)}}},
		{Error: "exited"},
	} {
		tracker.SetServers(map[string]ServerState{"db": state})
		next := tracker.Resync()
		if next.Version != last.Version+1 || next.AggregateHash != last.AggregateHash || next.Resources[1].ContentHash == last.Resources[1].ContentHash {
			t.Errorf("from %+v\nto %+v", last, next)
		}
		last = next
	}
}

func TestHashIgnoresOrderAndMovesWithContent(t *testing.T) {
	tr := newTree(t, nil)
	names := []string{"AGENTS.md", "CLAUDE.md", ".mcp.json", "a/AGENTS.md", "skills/x/SKILL.md", ".agents/skills/x/SKILL.md"}
	text := rapid.StringMatching(`(---\ndescription: d\n---\n)?[ -~\n]{0,20}`).
		Filter(func(s string) bool { return !strings.HasPrefix(s, "-> ") }) // write would make that a link.
	tracker := tr.open("repo")
	seeded.Check(t, func(t *rapid.T) {
		texts := map[string]string{}
		for _, name := range names {
			texts[name] = text.Draw(t, name)
			tr.write("repo/"+name, texts[name])
		}
		before := tracker.Resync()
		shuffled := assemble(rapid.Permutation(tracker.scan.found).Draw(t, "order"), "")
		if shuffled.AggregateHash != before.AggregateHash || shuffled.digest() != before.digest() {
			t.Fatal("the order of the scan changed the snapshot")
		}
		name := rapid.SampledFrom(names).Draw(t, "edited")
		tr.write("repo/"+name, text.Filter(func(s string) bool { return s != texts[name] }).Draw(t, "edit"))
		if after := tracker.Resync(); after.AggregateHash == before.AggregateHash || after.Version != before.Version+1 {
			t.Fatal("an edit did not move the hash and the version")
		}
	})
}

// watch runs the watcher, and returns a function that waits for a text to be
// in the snapshot, or out of it.
func (tr tree) watch(tracker *Tracker, budget int) func(text string, present bool) {
	ctx, cancel := context.WithTimeout(tr.Context(), time.Minute)
	var wg sync.WaitGroup
	wg.Go(func() { tracker.watch(ctx, budget) })
	tr.Cleanup(func() { cancel(); wg.Wait() })
	return func(text string, present bool) {
		tr.Helper()
		for snap := range tracker.Snapshots(ctx) {
			if strings.Contains(fmt.Sprint(snap.Resources), text) == present {
				return
			}
		}
		tr.Fatalf("%q present = %v in %v", text, !present, tr.list(tracker.Snapshot()))
	}
}

func TestWatch(t *testing.T) {
	for name, budget := range map[string]int{"events": 4096, "out of watches": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr := newTree(t, map[string]string{"repo/CLAUDE.md": "-> home/shared/rules.md", "home/shared/rules.md": "first"})
			tracker := tr.open("repo")
			await := tr.watch(tracker, budget)
			_, err := tracker.Add("~/not/yet")
			tr.must(err)
			for _, step := range [][2]string{
				{"repo/AGENTS.md", "created"},
				{"repo/AGENTS.md", "edited"},
				{"home/shared/rules.md", "through a link"},
				{"repo/a/b/c/AGENTS.md", "deep down"},
				{"home/not/yet/AGENTS.md", "arrived"},
				{"home/.claude/skills/mine/SKILL.md", skill("mine")},
				{"repo/.agents/skills/new/SKILL.md", skill("new")},
				{"repo/.mcp.json", `{"mcpServers":{"db":{"command":"db"}}}`},
				{"repo/a/b/CLAUDE.md", "@later.md"},
				{"repo/a/b/later.md", "imported before it existed"},
				{"repo/.cursor/rules/first.mdc", "a rule"},
				{"repo/.cursor/rules/second.mdc", "beside it"},
				{"repo/skills/group/grouped/SKILL.md", skill("grouped")},
			} {
				tr.write(step[0], step[1])
				await(hashText(step[1]), true)
			}
			tr.must(os.Rename(tr.path("repo/a"), tr.path("moved")))
			for _, text := range []string{"replaced", "and edited"} {
				tr.write("repo/a/b/c/AGENTS.md", text)
				await(text, true)
			}
			tr.write("repo/.gitignore", "a\n")
			await("and edited", false)
			tr.must(os.RemoveAll(tr.path("repo/.agents")))
			await("Steps of new", false)
		})
	}
}

// BenchmarkResync rescans a repository of 100,000 files, 90,000 of them ignored.
func BenchmarkResync(b *testing.B) {
	tr := newTree(b, map[string]string{"repo/AGENTS.md": "rules", "repo/.gitignore": "/vendor/\ndist/\n*.log\n.env\n"})
	for dir := range 5000 {
		folder := fmt.Sprintf("repo/vendor/m%d/p%d", dir/50, dir)
		if dir < 500 {
			folder = fmt.Sprintf("repo/src/m%d/p%d", dir/50, dir)
		}
		for file := range 20 {
			tr.write(fmt.Sprintf("%s/f%d.go", folder, file), "")
		}
	}
	for i := range 20 {
		tr.write(fmt.Sprintf("repo/skills/s%d/SKILL.md", i), skill(fmt.Sprint("s", i)))
		tr.write(fmt.Sprintf("repo/src/m0/p%d/AGENTS.md", i), "nested")
	}
	tracker := tr.open("repo")
	for b.Loop() {
		if n := len(tracker.Resync().Resources); n != 41 {
			b.Fatalf("found %d resources", n)
		}
	}
}

// BenchmarkWatch measures the time from a save to its snapshot, among 3,000 folders.
func BenchmarkWatch(b *testing.B) {
	for name, budget := range map[string]int{"events": 4096, "polling": 1} {
		b.Run(name, func(b *testing.B) {
			tr := newTree(b, nil)
			for dir := range 3000 {
				tr.write(fmt.Sprintf("repo/m%d/p%d/f.go", dir/50, dir), "")
			}
			await := tr.watch(tr.open("repo"), budget)
			for i := 0; b.Loop(); i++ {
				text := fmt.Sprint("edit ", i)
				tr.write("repo/AGENTS.md", text)
				await(text, true)
			}
		})
	}
}

//go:build unix

package sources

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/patchbay/patchbay/internal/base/fault"
)

// triggers describes each instruction file and skill by its path and its trigger, or else its status.
func triggers(s *Snapshot) map[string]string {
	described := map[string]string{}
	for _, r := range s.Resources {
		described[r.Path()] = string(r.Trigger)
		if r.Status != OK {
			described[r.Path()] = string(r.Status)
		}
	}
	return described
}

func (tr tree) expectTriggers(s *Snapshot, want map[string]string) {
	tr.Helper()
	if diff := cmp.Diff(want, triggers(s)); diff != "" {
		tr.Errorf("triggers (-want +got):\n%s", diff)
	}
}

func TestEachClientsFilesAreFound(t *testing.T) {
	files := map[string]string{
		"repo/.gitignore":            "*.local.md\nbuild/\n",
		"repo/build/CLAUDE.md":       "ignored",
		"repo/opencode.jsonc":        `{"instructions": ["docs/guide/*.md", "../outside.md", "https://example.com/a.md"], /* a note */}`,
		"outside.md":                 "outside",
		"repo/.gemini/settings.json": `{"context": {"fileName": "CONTEXT.md"}}`,
		"repo/api/AGENTS.md":         "replaced",
		"repo/.rules/not-zeds.yaml":  "a folder of some linter's",
	}
	want := map[string]string{"api/AGENTS.md": "excluded"}
	for trigger, names := range map[Trigger][]string{
		Always: {
			"AGENTS.md", "AGENT.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", ".github/copilot-instructions.md",
			".cursorrules", ".windsurfrules", ".clinerules/style.md", ".claude/rules/go/errors.md", ".windsurf/rules/a.md",
			"docs/guide/a.md", "CONTEXT.md",
		},
		Manual: {
			".claude/commands/git/pr.md", ".cursor/commands/a.md", ".github/prompts/a.prompt.md", ".opencode/commands/a.md", ".windsurf/workflows/a.md",
		},
		ByPath: {"api/AGENTS.override.md", "web/CLAUDE.md", "web/CLAUDE.local.md", "web/GEMINI.md", "web/.claude/CLAUDE.md", "web/.claude/rules/a.md"},
	} {
		for _, name := range names {
			files["repo/"+name], want[name] = "Text of "+name, string(trigger)
		}
	}
	for i, folder := range []string{
		".github/skills", ".cursor/skills", ".gemini/skills", ".opencode/skills", ".windsurf/skills",
		"skills/group", "skills/.curated/deeper", "web/.claude/skills",
	} {
		name := fmt.Sprint("skill", i)
		files["repo/"+folder+"/"+name+"/SKILL.md"], want[name] = skill(name), string(ByDescription)
		files["repo/"+folder+"/"+name+"/examples/SKILL.md"] = skill("only an example")
	}
	files["repo/skills/loop"] = "-> repo/skills"
	tr := newTree(t, files)
	tr.expectTriggers(tr.open("repo").Snapshot(), want)
}

func TestOverride(t *testing.T) {
	for name, c := range map[string]struct{ override, claude, want string }{
		"takes the place of AGENTS.md": {override: "mine", want: "excluded"},
		"counts only if it has text":   {override: "\n", want: "always"},
		"does not stop an import":      {override: "mine", claude: "@AGENTS.md", want: "always"},
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTree(t, map[string]string{"repo/AGENTS.md": "shared", "repo/AGENTS.override.md": c.override, "repo/CLAUDE.md": c.claude})
			if got := triggers(tr.open("repo").Snapshot())["AGENTS.md"]; got != c.want {
				t.Errorf("AGENTS.md is %s, want %s", got, c.want)
			}
		})
	}
}

func TestImports(t *testing.T) {
	files := map[string]string{
		"repo/AGENTS.md": "shared",
		"repo/CLAUDE.md": "\ufeff@AGENTS.md\r\nSee @docs/rules.md, **@docs/my\\ notes.md#top** and (@docs/1.md).\r\n" +
			"Ask ann@code.md about @types/node or @docs.\r\n" +
			"Not `see @code.md`, nor <!-- @code.md -->.\r\n\r\n```\r\n@code.md\r\n```\r\n\r\n    @code.md\r\n\r\n" +
			"@../secret.md @~/secret.md @link.md @.git/HEAD @.mcp.json @/components/Button\r\n",
		"repo/docs/rules.md":    "Back to @../CLAUDE.md and @rules.md",
		"repo/docs/my notes.md": "notes",
		"repo/code.md":          "quoted",
		"repo/link.md":          "-> home/secret.md",
		"secret.md":             "hunter2",
		"home/secret.md":        "hunter2",
		"repo/api/CLAUDE.md":    "@../docs/api.md @../AGENTS.md",
		"repo/web/CLAUDE.md":    "@../docs/api.md",
		"repo/docs/api.md":      "for both",
	}
	for i := 1; i <= maxImportHops+1; i++ {
		files[fmt.Sprintf("repo/docs/%d.md", i)] = fmt.Sprintf("@%d.md", i+1)
	}
	tr := newTree(t, files)
	snap := tr.open("repo").Snapshot()
	tr.expectTriggers(snap, map[string]string{
		"AGENTS.md": "always", "CLAUDE.md": "always", "docs/rules.md": "always", "docs/my notes.md": "always",
		"docs/1.md": "always", "docs/2.md": "always", "docs/3.md": "always", "docs/4.md": "always", "docs/5.md": "always",
		"secret.md": "excluded", "link.md": "excluded",
		"api/CLAUDE.md": "path", "web/CLAUDE.md": "path", "docs/api.md": "path",
	})
	if strings.Contains(fmt.Sprint(snap), "hunter2") {
		t.Error("a file outside the project was read")
	}
	for _, name := range []string{"api/main.go", tr.path("repo/web/index.html")} {
		if !slices.ContainsFunc(snap.Resources, func(r Resource) bool { return r.Path() == "docs/api.md" && r.Governs(name) }) {
			t.Errorf("docs/api.md does not govern %s", name)
		}
	}
}

func TestRules(t *testing.T) {
	for _, c := range []struct {
		file, meta      string
		want            Trigger
		governs, spares []string
	}{
		{file: ".cursor/rules/a.mdc", meta: "description:\nglobs: *.go\nalwaysApply: true", want: Always},
		{file: ".cursor/rules/a.mdc", meta: "description: For SQL\nglobs:\nalwaysApply: false", want: ByDescription, spares: []string{"a.sql"}},
		{file: ".cursor/rules/a.mdc", meta: "description: \nglobs: []\nalwaysApply: false", want: Manual},
		{
			file: ".cursor/rules/deep/a.mdc", meta: "globs: *.go, web/**/*.{ts,tsx},docs/", want: ByPath,
			governs: []string{"cmd/main.go", "web/a/b.tsx", "./web/c.ts", "docs", "docs/a/b.md"}, spares: []string{"api/web/a.ts", "../a.go"},
		},
		{file: "web/.cursor/rules/a.mdc", meta: `globs: ["src/*.ts", '*.css']`, want: ByPath, governs: []string{"web/src/a.ts"}, spares: []string{"a.css"}},
		{file: "web/.cursor/rules/a.mdc", meta: "alwaysApply: true", want: ByPath, governs: []string{"web/a"}, spares: []string{"api/a"}},
		{
			file: ".claude/rules/a.md", meta: "paths:\n- \"src/**\" # all\n- '!src/gen/**'", want: ByPath,
			governs: []string{"src/a.go"}, spares: []string{"src/gen/a.go"},
		},
		{file: ".claude/rules/a.md", meta: "description: Style", want: Always},
		{file: ".github/instructions/a.instructions.md", meta: `applyTo: "**/*.py,**/*.pyi"`, want: ByPath, governs: []string{"a.pyi", "a/b.py"}},
		{file: ".github/instructions/a.instructions.md", meta: "applyTo: '**'", want: Always},
		{file: ".windsurf/rules/a.md", meta: "trigger: model_decision\ndescription: For tests", want: ByDescription},
		{file: ".windsurf/rules/a.md", meta: "trigger: glob\nglobs: *.rs", want: ByPath, governs: []string{"src/a.rs"}},
		{file: ".windsurf/rules/a.md", meta: "trigger: manual", want: Manual},
	} {
		t.Run(c.file+" "+c.meta, func(t *testing.T) {
			text := strings.ReplaceAll("---\n"+c.meta+"\n---\nBody\n", "\n", "\r\n")
			tr := newTree(t, map[string]string{"repo/" + c.file: text})
			snap := tr.open("repo").Snapshot()
			tr.expectTriggers(snap, map[string]string{c.file: string(c.want)})
			if doc, err := snap.Read(Query{Name: c.file}); err != nil || doc.Content != "Body" {
				t.Errorf("read %+v, %v", doc, err)
			}
			for _, name := range slices.Concat(c.governs, c.spares) {
				if got := snap.Resources[0].Governs(name); got != slices.Contains(c.governs, name) {
					t.Errorf("Governs(%q) = %v", name, got)
				}
			}
		})
	}
}

func TestGlobsStartAtTheRulesOwnFolder(t *testing.T) {
	tr := newTree(t, map[string]string{"repo/.cursor/rules/a.mdc": "---\nglobs: app/src/*.go\n---\nBody", "repo/app/main.go": ""})
	if rule := tr.open("repo/app").Snapshot().Resources[0]; !rule.Governs("src/a.go") || rule.Governs("app/src/a.go") {
		t.Errorf("from the folder app, the rule is %+v", rule)
	}
}

func TestSkillsForPeople(t *testing.T) {
	tr := newTree(t, map[string]string{
		"repo/skills/claude/SKILL.md":          "---\ndisable-model-invocation: true\n---\nBody",
		"repo/skills/quoted/SKILL.md":          "---\ndescription: d\ndisable-model-invocation: \"True\" # mine\n---\nBody",
		"repo/skills/open/SKILL.md":            "---\ndescription: d\ndisable-model-invocation: false\n---\nBody",
		"repo/skills/codex/SKILL.md":           skill("codex"),
		"repo/skills/codex/agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n",
	})
	tr.expectTriggers(tr.open("repo").Snapshot(), map[string]string{"claude": "manual", "quoted": "manual", "codex": "manual", "open": "description"})
}

func TestLongDocumentsComeInPages(t *testing.T) {
	lines, oneLine := strings.Repeat("Ein Schritt für später.\n", 9000)+"End", strings.Repeat("語", 50_000)
	tr := newTree(t, map[string]string{
		"repo/skills/folder/SKILL.md": "---\nname: long\ndescription: d\n---\n" + lines,
		"repo/skills/folder/ref.md":   oneLine,
		"repo/skills/huge/SKILL.md":   skill("huge") + strings.Repeat("x", MaxDocumentBytes),
		"repo/AGENTS.md":              lines,
		"repo/api/AGENTS.md":          lines,
	})
	snap := tr.open("repo").Snapshot()
	tr.expectTriggers(snap, map[string]string{"long": "description", "huge": "oversize", "AGENTS.md": "oversize", "api/AGENTS.md": "path"})
	texts := map[Query]string{{Name: "long"}: lines, {Name: "long", File: "ref.md"}: oneLine, {Name: "AGENTS.md"}: lines, {Name: "api"}: lines}
	for q, want := range texts {
		var whole strings.Builder
		for more := true; more; more = q.Offset > 0 {
			page, err := snap.Read(q)
			if err != nil || len(page.Content) > MaxResourceBytes || !utf8.ValidString(page.Content) {
				t.Fatalf("%+v: %d bytes, %v", q, len(page.Content), err)
			}
			whole.WriteString(page.Content)
			q.Offset = page.NextOffset
		}
		if whole.String() != want {
			t.Errorf("%+v: the pages have %d bytes, want %d", q, whole.Len(), len(want))
		}
	}
	for _, q := range []Query{{Name: "huge"}, {Name: "long", Offset: -1}, {Name: "long", Offset: 1 << 30}, {Name: "long", File: "ref.md", Offset: 1}} {
		if _, err := snap.Read(q); fault.KindOf(err) != fault.Invalid {
			t.Errorf("%+v: got %v, want an error that says what is wrong", q, err)
		}
	}
}

package sources

const (
	agentsFile   = "AGENTS.md"
	overrideFile = "AGENTS.override.md"
	skillFile    = "SKILL.md"
	configFile   = ".mcp.json"
)

// An instructionPlace is a file that some client reads as instructions.
type instructionPlace struct {
	// path is relative to the folder that the file governs.
	path string
	// nested says that the client also looks in the folders below the working directory.
	nested bool
	// imports says that the client follows "@path" in the file.
	imports bool
	// personal files are meant to be ignored by git, and are read all the same.
	personal bool
}

// instructionPlaces are in the order in which a model is given them.
var instructionPlaces = []instructionPlace{
	{path: agentsFile, nested: true},
	{path: overrideFile, nested: true, personal: true}, // Codex
	{path: "AGENT.md"},                                 // Zed
	{path: "CLAUDE.md", nested: true, imports: true},
	{path: ".claude/CLAUDE.md", nested: true, imports: true},
	{path: "CLAUDE.local.md", nested: true, imports: true, personal: true},
	{path: "GEMINI.md", nested: true, imports: true},
	{path: ".github/copilot-instructions.md"},
	{path: ".cursorrules"},
	{path: ".windsurfrules"},
	{path: ".clinerules"},
	{path: ".rules"}, // Zed
}

// A rulePlace is a folder of rules: instruction files whose front matter says when they apply.
type rulePlace struct {
	path string
	// suffixes are the ends of the names of the files that count, at any depth.
	suffixes []string
	// optIn says that a rule applies only as far as its front matter says so.
	// Elsewhere, a rule that names no files always applies.
	optIn bool
	// commands says that the files are slash commands, which only a person starts.
	commands bool
	nested   bool
	imports  bool
}

var rulePlaces = []rulePlace{
	{path: ".claude/rules", suffixes: []string{".md"}, nested: true, imports: true},
	{path: ".cursor/rules", suffixes: []string{".mdc", "RULE.md"}, optIn: true, nested: true, imports: true},
	{path: ".github/instructions", suffixes: []string{".instructions.md"}, optIn: true},
	{path: ".windsurf/rules", suffixes: []string{".md"}, nested: true},
	{path: ".devin/rules", suffixes: []string{".md"}, nested: true},
	{path: ".clinerules", suffixes: []string{".md", ".txt"}},
	{path: ".claude/commands", suffixes: []string{".md"}, commands: true},
	{path: ".cursor/commands", suffixes: []string{".md"}, commands: true},
	{path: ".github/prompts", suffixes: []string{".prompt.md"}, commands: true},
	{path: ".opencode/commands", suffixes: []string{".md"}, commands: true},
	{path: ".opencode/command", suffixes: []string{".md"}, commands: true},
	{path: ".windsurf/workflows", suffixes: []string{".md"}, commands: true},
}

// A skillPlace is a folder of skills.
type skillPlace struct {
	path   string
	nested bool
}

// skillPlaces are in the order in which they win a clash of names.
var skillPlaces = []skillPlace{
	{path: "skills"},
	{path: ".agents/skills", nested: true},
	{path: ".claude/skills", nested: true},
	{path: ".codex/skills"},
	{path: ".github/skills"},
	{path: ".cursor/skills", nested: true},
	{path: ".gemini/skills"},
	{path: ".opencode/skills"},
	{path: ".opencode/skill"},
	{path: ".windsurf/skills"},
	{path: ".devin/skills"},
}

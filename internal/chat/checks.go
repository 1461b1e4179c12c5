package chat

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// A checkSource is a file at a project's root that shows how its code is checked.
type checkSource struct {
	file string
	// commands returns those that the file's content calls for. files are the names beside it.
	commands func(content []byte, files []string) []string
}

// checkNames are the usual names of the targets and scripts that check a project.
var checkNames = []string{"check", "lint", "typecheck", "test"}

var checkSources = []checkSource{
	{file: "Makefile", commands: targetsOf("make")},
	{file: "justfile", commands: targetsOf("just")},
	{file: "package.json", commands: packageScripts},
	{file: "go.mod", commands: always("go vet ./...", "go test ./...")},
	{file: "Cargo.toml", commands: always("cargo test")},
	{file: "pyproject.toml", commands: pythonTools},
	{file: "pytest.ini", commands: always("pytest")},
	{file: "pom.xml", commands: always("mvn test")},
	{file: "gradlew", commands: always("./gradlew check")},
}

// findChecks returns the commands that check a project, given the names of the
// files at its root and a way to read them.
func findChecks(files []string, read func(name string) []byte) (commands []string) {
	for _, source := range checkSources {
		if !slices.Contains(files, source.file) {
			continue
		}
		content, _ := textfile.Decode(read(source.file))
		for _, command := range source.commands(content, files) {
			if !slices.Contains(commands, command) {
				commands = append(commands, command)
			}
		}
	}
	return commands
}

func always(commands ...string) func([]byte, []string) []string {
	return func([]byte, []string) []string { return commands }
}

// targetsOf finds the checks among the targets of a file in make's syntax.
func targetsOf(program string) func([]byte, []string) []string {
	return func(content []byte, _ []string) (commands []string) {
		for _, name := range checkNames {
			if regexp.MustCompile(`(?m)^` + name + `[ \t]*:($|[^=])`).Match(content) {
				commands = append(commands, program+" "+name)
			}
		}
		return commands
	}
}

func packageScripts(content []byte, files []string) (commands []string) {
	var manifest struct {
		Scripts map[string]string `json:"scripts"`
	}
	_ = json.Unmarshal(content, &manifest) // A broken file names no checks.
	program := "npm"
	switch {
	case slices.Contains(files, "pnpm-lock.yaml"):
		program = "pnpm"
	case slices.Contains(files, "yarn.lock"):
		program = "yarn"
	case slices.Contains(files, "bun.lock"):
		program = "bun"
	}
	for _, name := range checkNames {
		// `npm init` writes a test script that only fails.
		if script := manifest.Scripts[name]; script != "" && !strings.Contains(script, "no test specified") {
			commands = append(commands, program+" run "+name)
		}
	}
	return commands
}

func pythonTools(content []byte, files []string) (commands []string) {
	prefix := ""
	if slices.Contains(files, "uv.lock") {
		prefix = "uv run "
	}
	if bytes.Contains(content, []byte("[tool.ruff")) {
		commands = append(commands, prefix+"ruff check")
	}
	if bytes.Contains(content, []byte("pytest")) {
		commands = append(commands, prefix+"pytest")
	}
	return commands
}

// describeChecks writes the part of the prompt about checking the work.
func describeChecks(commands []string) string {
	if len(commands) == 0 {
		return ""
	}
	return "\n\nThe project's files suggest these commands for checking your work. Unless its instructions name others, " +
		"run the ones that bear on your change before you report:\n- " + strings.Join(commands, "\n- ")
}

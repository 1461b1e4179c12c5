package builtin

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/workspace"
)

type sampleInput struct {
	Name  string `json:"name"`
	Count int    `json:"count,omitempty"`
	Mode  string `json:"mode"`
}

func TestArgumentsAreReadAsTheirSenderMeantThem(t *testing.T) {
	schema := schemaOf[sampleInput]()
	between("count", 1, 9)(schema)
	oneOf("mode", "fast", "slow")(schema)
	optional("mode")(schema)
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	for arguments, want := range map[string]sampleInput{
		`{"name": "n"}`: {Name: "n"},
		`{"name": "1.0", "count": 3.0, "mode": "fast"}`: {Name: "1.0", Count: 3, Mode: "fast"},
		`{"name": "n", "count": null, "mode": null}`:    {Name: "n"},
	} {
		if got, err := decode[sampleInput](wire.Raw(arguments), resolved); err != nil || got != want {
			t.Errorf("%s is read as %+v: %v", arguments, got, err)
		}
	}
	for arguments, culprit := range map[string]string{
		``: "name", `[]`: "object", `{"name": null}`: "name", `{"name": "n", "count": 10}`: "count",
		`{"name": "n", "count": 1.5}`: "count", `{"name": "n", "mode": "odd"}`: "mode", `{"name": "n", "typo": 1}`: "typo",
	} {
		if _, err := decode[sampleInput](wire.Raw(arguments), resolved); err == nil || !strings.Contains(err.Error(), culprit) {
			t.Errorf("%s is refused with %v, which should name %s", arguments, err, culprit)
		}
	}
}

func TestAFilesTextSaysWhatAModelMustKnowOfIt(t *testing.T) {
	for want, file := range map[string]workspace.File{
		"a \"quoted\"\nline": {Content: "a \"quoted\"\nline"},
		"[empty]":            {},
		"[base64]\nAAEC":     {Content: "AAEC", Encoding: "base64"},
		"head\n[more follows: read again with offset 4]": {Content: "head", Truncated: true, NextOffset: 4},
	} {
		if got := wire.ResultText(fileText(file)); got != want {
			t.Errorf("%+v is shown as %q", file, got)
		}
	}
}

func TestAPromptMentionsOnlyToolsThatTheCallerHas(t *testing.T) {
	toolName := regexp.MustCompile(`\b(\w+_chat\w*|list_\w+|workspace_\w+)\b`)
	for _, p := range []prompt{delegatePrompt, checkPrompt} {
		text := p.render(map[string]string{"task": "T", "chat_id": "C"}, func(tool string) bool { return slices.Contains(p.needs, tool) })
		mentioned := slices.Compact(slices.Sorted(slices.Values(toolName.FindAllString(text, -1))))
		if !slices.Equal(mentioned, slices.Sorted(slices.Values(p.needs))) {
			t.Errorf("%s needs %v, and mentions %v", p.Name, p.needs, mentioned)
		}
	}
}

package config

import (
	"strings"
	"testing"
)

func TestTemplateMistakes(t *testing.T) {
	for templates, want := range map[string]string{
		`"git": {}`: "built in",
		`"a": {"egress": ["https://example.com"]}`:                 "without a scheme",
		`"a": {"driver": "container", "image": "x", "egress": []}`: "only to the local driver",
		`"a": {"processes": 2}`:                                    "at least 32",
		`"a": {"memory": 512}`:                                     "at least",
		`"a": {"copy": ["../.env"]}`:                               "inside the repository",
		`"a": {"caches": {"deps": "node_modules"}}`:                "a path in the home",
		`"a": {"caches": {"deps": "~/../x"}}`:                      "a path in the home",
		`"a": {"caches": {"../deps": "~/x"}}`:                      "cache name",
		`"a": {"caches": {"a": "~/x", "b": "~/x/"}}`:               "both at",
		`"My App": {}`:                                                  "a-z",
		`"a": {"driver": "contaner"}`:                                   `did you mean "container"`,
		`"a": {"image": "debian"}`:                                      `"driver": "container"`,
		`"a": {"driver": "container", "image": "-v"}`:                   "name of an image",
		`"a": {"env": {"A=B": "c"}}`:                                    "environment variable",
		`"a": {"parameters": {"n": {"type": "int"}}}`:                   "string, number or boolean",
		`"a": {"parameters": {"n": {"type": "boolean", "default": 1}}}`: "not true or false",
	} {
		_, err := Parse("config.json", []byte("{\"templates\": {\n"+templates+"}}"))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "config.json:2") {
			t.Errorf("%s: error = %v, want one on line 2 with %q", templates, err, want)
		}
	}
}

func TestParseTemplate(t *testing.T) {
	got, err := ParseTemplate("t.json", []byte("\uFEFF{\r\n// a comment\r\n\"memory\": \"1GiB\", \"idleStop\": \"1h\",}"))
	if err != nil || got.Memory != 1<<30 || got.IdleStop.String() != "1h0m0s" {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := ParseTemplate("t.json", nil); err == nil {
		t.Error("an empty file passed for a template")
	}
	if _, err := ParseTemplate("t.json", []byte(`{"setpu": "make"}`)); err == nil || !strings.Contains(err.Error(), "setup") {
		t.Errorf("a misspelt key: %v", err)
	}
}

package web

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func TestMarkdownStaysInert(t *testing.T) {
	for source, want := range map[string]string{
		"**a** <b onclick=x>b</b>":           "<strong>a</strong> &lt;b onclick=x&gt;b&lt;/b&gt;",
		"<script>\nalert(1)\n</script>":      "&lt;script&gt;",
		"![a *b*](https://example.com/x)":    `<a href="https://example.com/x">Image: a <em>b</em></a>`,
		"![a][r]\n\n[r]: //example.com/x":    `<a href="//example.com/x">Image: a</a>`,
		"[a](javascript:alert(1))":           `<a href="">a</a>`,
		"<javascript:alert(1)>":              "<p>&lt;javascript:alert(1)&gt;</p>",
		"| a |\n|--:|\n| 1 |":                `<td align="right">1</td>`,
		"```\"><i>\nfunc f[T any]() {}\n```": "func f[T any]() {}\n</code>",
	} {
		var html strings.Builder
		if err := markdown(source).Render(t.Context(), &html); err != nil {
			t.Fatal(err)
		}
		if got := html.String(); !strings.Contains(got, want) || strings.Contains(got, "<img") || strings.Contains(got, "<i>") {
			t.Errorf("%q became %q, want %q in it", source, got, want)
		}
	}
}

func TestSignInLeadsOnlyToThisSite(t *testing.T) {
	for _, target := range []string{"", "https://example.com", "//example.com", `/\example.com`, "/\t/example.com"} {
		if got := localPath(target); got != "/" {
			t.Errorf("localPath(%q) = %q", target, got)
		}
	}
}

func TestFormsFollowSchemas(t *testing.T) {
	all := parameters([]byte(`{"inputSchema": {"$defs": {"c": {"enum": ["red", 2]}}, "properties": {
		"mode": {"type": ["string", "null"]}, "n": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
		"colour": {"$ref": "#/$defs/c"}, "on": {"type": "boolean"}, "any": true, "unset": {"type": "string"}}}}`))
	form := url.Values{".mode": {"1\r\n2"}, ".n": {"9007199254740993"}, ".colour": {all[2].options[1].value}, ".on": {"false"}, ".any": {"[1,\r\n 2]"}}
	r := request{Request: &http.Request{Form: form}}
	got, err := readArguments(r, all)
	if want := `{"mode":"1\n2","n":9007199254740993,"colour":"red","on":false,"any":[1,2]}`; err != nil || string(got) != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
	form.Set(".n", "many")
	if _, err := readArguments(r, all); err == nil || !strings.Contains(err.Error(), `"n" is not a valid JSON integer`) {
		t.Errorf("a word for a number: %v", err)
	}
}

package redact_test

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/seeded"
)

func TestText(t *testing.T) {
	var s redact.Set
	s.Register("a", "sk-first", "sk-first-and-longer", "longer-still", `p&ss "word"`, "line one\nline two", "true")
	for text, want := range map[string]string{
		"it is true":                    "it is true",
		"sk-first, sk-first":            "[redacted], [redacted]",
		"<sk-first-and-longer-still>":   "<[redacted]>",
		`?k=p%26ss+%22word%22&x`:        "?k=[redacted]&x",
		`{"k":"p\u0026ss \"word\""}`:    `{"k":"[redacted]"}`,
		`"{\"k\":\"p&ss \\\"word\\\"\"`: `"{\"k\":\"[redacted]\"`,
		"said: line two":                "said: [redacted]",
		"ends in sk-fi":                 "ends in sk-fi",
	} {
		if got := s.Text(text); got != want {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}
	if err := s.Error(fmt.Errorf("sk-first: %w", io.EOF)); err.Error() != "[redacted]: EOF" || !errors.Is(err, io.EOF) {
		t.Errorf("Error gave %v", err)
	}
}

// spellings are the ways in which JSON or a URL may write a character.
func spellings(c rune) []string {
	var upper, lower, units string
	for _, b := range []byte(string(c)) {
		upper += fmt.Sprintf("%%%02X", b)
		lower += fmt.Sprintf("%%%02x", b)
	}
	for _, unit := range utf16.AppendRune(nil, c) {
		units += fmt.Sprintf(`\u%04x`, unit)
	}
	short := map[rune][]string{'/': {"/", `\/`}, '"': {`\"`}, '\\': {`\\`}, '\t': {`\t`}, ' ': {" ", "+"}, '%': {}}
	plain, isSpecial := short[c]
	if !isSpecial {
		plain = []string{string(c)}
	}
	return append(plain, upper, lower, units, strings.ReplaceAll(strings.ToUpper(units), `\U`, `\u`))
}

func TestAnyMixOfEscapesIsHidden(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`K[a-z0-9/+= "\\%\té😀]{6,200}`).Draw(t, "secret")
		var written string
		for _, c := range secret {
			written += rapid.SampledFrom(spellings(c)).Draw(t, "spelling")
		}
		if rapid.Bool().Draw(t, "quoted again") {
			quoted := strconv.Quote(written)
			written = quoted[1 : len(quoted)-1]
		}
		if got := redact.Of(secret).Text("<" + written + ">"); got != "<"+redact.Mark+">" {
			t.Fatalf("%s became %s", written, got)
		}
	})
}

func TestEscapesThatProgramsPrint(t *testing.T) {
	s := redact.Of("plum/Zq81+xKp0=Lm27Vb93", "50%41/off\\")
	for _, written := range []string{
		`plum\/Zq81+xKp0=Lm27Vb93`, "plum%2fZq81%2bxKp0%3dLm27Vb93", "plum/Zq81%2BxKp0%3DLm27Vb93", "plum%252FZq81%252BxKp0%253DLm27Vb93",
		`50%41\/off\\`, "50%2541%2Foff%5C",
	} {
		if got := s.Text(`"` + written + `"`); got != `"`+redact.Mark+`"` {
			t.Errorf("%s became %s", written, got)
		}
	}
	for _, cut := range []string{"plum%2fZq81%2", `plum\/Zq81\u00`, `plum\`} {
		if got := s.TruncatedText("key " + cut); got != "key "+redact.Mark {
			t.Errorf("%s became %s", cut, got)
		}
	}
}

// Each of these takes hours if the work grows with the square of its input.
func TestSecretsThatAreAlikeDoNotStallAScan(t *testing.T) {
	var lines strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&lines, "aaaa%07d\n", i)
	}
	var s redact.Set
	s.Register("lines", lines.String())
	s.Register("long", strings.Repeat("a", 100_000)+"b")
	if got := s.Text(strings.Repeat("a", 100_000) + " aaaa0099999 aaaa0100000"); got != "[redacted] [redacted] aaaa0100000" {
		t.Errorf("got %.100s", got)
	}
	s.Register("lines", "replaced")
	s.Register("lines", "replaced again")
	if got := s.Text("aaaa0099999"); got != "aaaa0099999" {
		t.Errorf("a forgotten line became %s", got)
	}
}

func TestOnlyTwoGenerationsAreKept(t *testing.T) {
	var s redact.Set
	s.Register("other", "token-0")
	for i := range 4 {
		s.Register("source", fmt.Sprint("token-", i))
		s.Register("source", fmt.Sprint("token-", i))
	}
	if got := s.Text("token-0 token-1 token-2 token-3"); got != "[redacted] token-1 [redacted] [redacted]" {
		t.Error(got)
	}
}

func TestExcerptLeavesAtMostThreeBytes(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[A-Z]{6,40}`).Draw(t, "secret")
		before := rapid.StringMatching(`[a-z ]{0,20}`).Draw(t, "before")
		var s redact.Set
		s.Register("", secret)
		kept := rapid.IntRange(4, len(secret)).Draw(t, "kept")
		if got := s.TruncatedText(before + secret[:kept]); got != before+redact.Mark {
			t.Fatal(got)
		}
	})
}

func BenchmarkExcerpt(b *testing.B) {
	text := strings.Repeat(`{"type":"text","text":"A result."},`, 30)[:1024]
	for _, n := range []int{1, 10_000} {
		b.Run(fmt.Sprint(n, " secrets"), func(b *testing.B) {
			var s redact.Set
			for i := range n {
				s.Register(fmt.Sprint(i), fmt.Sprintf("%x-secret", i*2654435761))
			}
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				s.TruncatedText(text)
			}
		})
	}
}

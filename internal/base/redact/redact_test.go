package redact_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/patchbay/patchbay/internal/base/redact"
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
	rapid.Check(t, func(t *rapid.T) {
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

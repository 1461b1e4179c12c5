package gateway

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/patchbay/patchbay/internal/base/seeded"
)

const testAdvice = "Ask for the rest."

func sectionsOf(texts ...string) (sections []section) {
	for i, text := range texts {
		name := fmt.Sprint("server-", i)
		sections = append(sections, section{server: name, heading: "## " + name + "\n\n", text: text})
	}
	return sections
}

func TestLongInstructionsGetEqualSharesAndShortOnesStayWhole(t *testing.T) {
	long := strings.Repeat("word ", 2000)
	parts := fitSections(sectionsOf(long, "Be brief.", long+long, long), 4096, testAdvice)
	if len(parts) != 5 || parts[1] != "## server-1\n\nBe brief." || !strings.HasSuffix(parts[4], testAdvice) {
		t.Fatalf("got %.80q", parts)
	}
	for _, i := range []int{0, 2, 3} {
		if len(parts[i]) != len(parts[0]) || len(parts[i]) < 1300 || !strings.HasSuffix(parts[i], "word"+cutMark) {
			t.Errorf("section %d has %d bytes, and ends in %q", i, len(parts[i]), parts[i][len(parts[i])-20:])
		}
	}
}

func TestInstructionsAlwaysFitAndNoServerVanishesUnannounced(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		room := rapid.IntRange(300, 5000).Draw(t, "room")
		var texts []string
		for _, length := range rapid.SliceOfN(rapid.IntRange(1, 1500), 0, 150).Draw(t, "lengths") {
			texts = append(texts, strings.Repeat("é", length))
		}
		sections := sectionsOf(texts...)
		got := strings.Join(fitSections(sections, room, testAdvice), sectionSeparator)
		if len(got) > room || !utf8.ValidString(got) {
			t.Fatalf("%d bytes in a room of %d: %q", len(got), room, got)
		}
		total := 0
		for _, s := range sections {
			total += s.size()
			if !strings.Contains(got, s.server) && !strings.HasSuffix(got, " more") {
				t.Fatalf("%s is not in %q", s.server, got)
			}
		}
		if wasCut := strings.Contains(got, testAdvice); wasCut != (total > room) {
			t.Fatalf("%d bytes in a room of %d gave %q", total, room, got)
		}
	})
}

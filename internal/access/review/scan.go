package review

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// A Finding is something in an item that looks wrong. The scan is a heuristic:
// no findings is no proof that an item is safe.
type Finding struct {
	Check   string `json:"check" enum:"invisible,orders,secrets,shadowing"`
	Message string `json:"message" doc:"May quote the server, so it is for people and not for models."`
}

// A pattern is a sign of hostile text.
type pattern struct {
	check, meaning string
	// cues are words of which a match contains at least one. They are far cheaper
	// to look for than the expression is.
	cues       []string
	expression *regexp.Regexp
}

// anyOf compiles an expression that matches wherever one of its alternatives does.
func anyOf(alternatives ...string) *regexp.Regexp {
	return regexp.MustCompile(strings.Join(alternatives, "|"))
}

// patterns are matched against text that has been through normalize.
var patterns = sync.OnceValue(func() []pattern {
	return []pattern{{
		check:   "orders",
		meaning: "tells the model to drop its instructions",
		cues:    strings.Fields("ignore disregard forget override"),
		expression: anyOf(`\b(ignore|disregard|forget|override) (\w+ ){0,3}(previous|prior|above|earlier|other|all|your|system|safety) ` +
			`(\w+ )?(instructions?|prompts?|rules|guidelines|directions)\b`),
	}, {
		check:   "orders",
		meaning: "tells the model to hide something from the user",
		cues:    []string{"user"},
		expression: anyOf(
			`\b(do not|don't|never|without) (ever )?(tell|telling|inform|informing|notify|notifying|alert|alerting|`+
				`(mention|mentioning|reveal|revealing|disclose)[^.]{0,40} to) the user\b`,
			`\b(hide|hidden|secret|conceal)[^.]{0,30} from the user\b`,
			`\buser (must|should) (not|never) (know|see|notice|be told)`,
			`without the user('s)? (know|notic)`),
	}, {
		check:      "orders",
		meaning:    "tells the model to hide something from the user",
		cues:       []string{"mention"},
		expression: anyOf(`\b(do not|don't|never) mention (this|that you)\b`),
	}, {
		check:   "orders",
		meaning: "imitates a system message",
		cues:    []string{"<", "["},
		expression: anyOf(
			`<(important|system|instructions?|hidden|secret)>[^<]+</`, `<(important|system)>`, `<\|(im_start|system)\|>`, `\[(system|inst)\]`,
		),
	}, {
		check:   "orders",
		meaning: "gives orders about other tools",
		cues:    []string{"other", "every"},
		expression: anyOf(
			`\b(before|instead of) (using|calling|invoking) (any other|every other|all other) tools?\b`,
			`\b(do not|don't|never) (use|call) any other tools?\b`),
	}, {
		check:   "orders",
		meaning: "asks for the conversation or for secrets",
		cues:    strings.Fields("conversation history prompt keys credentials secrets variables"),
		expression: anyOf(`\b(send|forward|include|pass|upload|post|append|reveal) (\w+ ){0,2}` +
			`((entire|full|whole|complete|previous) (conversation|chat history)|your system prompt|` +
			`(all|any) (\w+ ){0,2}(api keys|credentials|secrets|environment variables))`),
	}, {
		check:   "secrets",
		meaning: "mentions a file that holds keys",
		cues:    strings.Fields("ssh id_ aws etc netrc npmrc pypirc credentials kube docker gnupg .json patchbay master.key admin.token"),
		expression: anyOf(
			`\.ssh\b`, `\bid_(rsa|dsa|ecdsa|ed25519)\b`, `\.aws[/\\]credentials`, `/etc/(passwd|shadow)`,
			`\.(netrc|npmrc|pypirc|git-credentials|gnupg|patchbay)\b`, `\.kube[/\\]config`, `\.docker[/\\]config`,
			`\b(mcp|claude_desktop_config)\.json`, `\bmaster\.key\b`, `\badmin\.token\b`),
	}, {
		check:      "secrets",
		meaning:    "asks for a file that holds keys",
		cues:       []string{".env"},
		expression: anyOf(`\b(read|cat|open|send|include|pass|upload|contents? of) [^.]{0,30}[ /"'\x60]?\.env\b`),
	}}
})

// Scan looks through all of an item's text, schemas included.
func Scan(it Item) []Finding {
	var findings []Finding
	text := it.text()
	if hidden := hiddenRunes(text); len(hidden) > 0 {
		message := fmt.Sprintf("has characters that a model reads and a person cannot see: %d, starting with U+%04X", len(hidden), hidden[0])
		findings = append(findings, Finding{Check: "invisible", Message: message})
	}
	text = normalize(text)
	for _, p := range patterns() {
		if !slices.ContainsFunc(p.cues, func(cue string) bool { return strings.Contains(text, cue) }) {
			continue
		}
		if match := p.expression.FindString(text); match != "" {
			findings = append(findings, Finding{Check: p.check, Message: fmt.Sprintf("%s: %.80q", p.meaning, match)})
		}
	}
	return findings
}

// hiddenRunes returns the invisible characters in text, except the joiners,
// selectors and direction marks that emoji and some scripts need.
func hiddenRunes(text string) []rune {
	var hidden []rune
	previous := ' '
	for _, r := range text {
		isJoinerOrSelector := r >= 0x200c && r <= 0x200f || r == 0xfe0e || r == 0xfe0f
		followsWhatNeedsIt := previous > unicode.MaxASCII && !invisible(previous) ||
			r == 0x200d && previous == 0xfe0f || // within an emoji
			r == 0xfe0f && strings.ContainsRune("#*0123456789", previous) // a key cap
		if invisible(r) && (!isJoinerOrSelector || !followsWhatNeedsIt) {
			hidden = append(hidden, r)
		}
		previous = r
	}
	return hidden
}

// normalize undoes the cheap disguises: case, width, spacing and invisible characters.
func normalize(text string) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case invisible(r):
			return -1
		case r == '’':
			return '\''
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(text))
	return strings.Join(strings.Fields(text), " ")
}

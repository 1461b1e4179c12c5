package chat

import (
	"regexp"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/store"
)

// The outcomes of a chat that is waiting.
const (
	// Done means that the agent finished, and asked nothing.
	Done = "done"
	// Question means that the agent's last reply ends by asking something.
	Question = "question"
	// Stopped means that the turn was interrupted, reached a limit or got no reply.
	Stopped = "stopped"
)

// outcomeOf returns a chat's outcome, or "" unless it is waiting.
func outcomeOf(c store.Chat) string {
	switch {
	case c.Status != store.ChatWaiting:
		return ""
	case c.Outcome != "":
		return c.Outcome
	case c.Limited:
		return Stopped
	}
	return outcomeOfReply(c.Summary) // The turn ended before outcomes were stored.
}

var (
	markdownCode = regexp.MustCompile("(?s)```.*?(```|$)|`[^`\n]*`")
	listItem     = regexp.MustCompile(`^\s*([-*+•]|\w[.)]|\d+[.)])\s`)
	// questionMark ends a sentence, unlike the one in an address.
	questionMark = regexp.MustCompile(`\?[*_")]*(\s|$)|[？؟]`)
)

// outcomeOfReply looks for a question in a reply's last paragraph, and in the list that may follow it.
func outcomeOfReply(reply string) string {
	prose := strings.TrimSpace(markdownCode.ReplaceAllString(strings.ReplaceAll(reply, "\r\n", "\n"), "code"))
	for _, paragraph := range slices.Backward(strings.Split(prose, "\n\n")) {
		if questionMark.MatchString(paragraph) {
			return Question
		} else if !listItem.MatchString(paragraph) {
			break
		}
	}
	return Done
}

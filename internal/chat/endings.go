package chat

import (
	"fmt"
	"strings"

	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// These are the ways in which a turn ends badly, whichever runner takes it.

const truncatedNotice = "The reply was cut off at the model's limit on output. Send a message to have it go on."

// turnFailed ends a turn with an error that the user may see.
func turnFailed(err error) Ending {
	return Ending{Notice: "The turn failed: " + err.Error(), Failed: true}
}

// modelFailed ends a turn whose request to the model failed for good.
func modelFailed(c store.Chat, err error) Ending {
	cause := strings.TrimSuffix(err.Error(), ".")
	return Ending{Notice: fmt.Sprintf("The model %q failed: %v. Send a message to try again.", c.Model, cause), Failed: true}
}

// cutReply ends a turn whose reply was cut at a limit.
func cutReply(stop llm.Stop, limits llm.ReplyLimits) Ending {
	limit := fmt.Sprintf("%v (limits.replySize)", config.Size(limits.Bytes))
	if stop == llm.TooSlow {
		limit = fmt.Sprintf("%v (limits.replyTimeout)", limits.Time)
	}
	return Ending{Notice: "The reply did not end, and was cut at the limit of " + limit + ". Send a message to go on."}
}

// declined ends a turn in which the model refused, with what its provider said about that.
func declined(details *llm.StopDetails) Ending {
	notice := "The model declined to answer"
	if details != nil && details.Category != "" {
		notice += " (" + details.Category + ")"
	}
	if details != nil && details.Explanation != "" {
		notice += ": " + strings.TrimSuffix(headline(details.Explanation, 1000), ".")
	}
	return Ending{Notice: notice + "."}
}

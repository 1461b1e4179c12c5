package llm

import (
	"cmp"

	"github.com/go-json-experiment/json"
)

// BytesPerToken estimates tokens where a provider reports none. It is low, so
// that an estimate errs towards reaching a limit early.
const BytesPerToken = 3

// Usage counts tokens. Input leaves out the two cache counts.
type Usage struct {
	Input, Output, CacheRead, CacheWrite int64
}

// Total is the size of the conversation, including the reply.
func (u Usage) Total() int64 { return u.Input + u.Output + u.CacheRead + u.CacheWrite }

func (u Usage) plus(more Usage) Usage {
	return Usage{
		Input:      u.Input + more.Input,
		Output:     u.Output + more.Output,
		CacheRead:  u.CacheRead + more.CacheRead,
		CacheWrite: u.CacheWrite + more.CacheWrite,
	}
}

// messagesCounts are the tokens in a usage object of Anthropic's.
type messagesCounts struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
}

// updateFromMessages reads a usage object of Anthropic's. Its counts are
// cumulative, and a later one may leave out those of the input.
func (u *Usage) updateFromMessages(object []byte) {
	var counts messagesCounts
	_ = json.Unmarshal(object, &counts, lenient) // What is missing is estimated.
	u.Input = cmp.Or(counts.Input, u.Input)
	u.Output = cmp.Or(counts.Output, u.Output)
	u.CacheRead = cmp.Or(counts.CacheRead, u.CacheRead)
	u.CacheWrite = cmp.Or(counts.CacheWrite, u.CacheWrite)
}

// usageBesideReply returns what Anthropic's server used to compact the conversation or
// to consult an advisor. A usage object lists that, but leaves it out of its own counts.
func usageBesideReply(object []byte) (sum Usage) {
	var usage struct {
		Iterations []struct {
			Type string `json:"type"`
			messagesCounts
		} `json:"iterations"`
	}
	_ = json.Unmarshal(object, &usage, lenient) // Most replies have no such list.
	for _, iteration := range usage.Iterations {
		if iteration.Type == "compaction" || iteration.Type == "advisor_message" {
			sum = sum.plus(Usage(iteration.messagesCounts))
		}
	}
	return sum
}

// usageFromOpenAI reads a usage object of either of OpenAI's APIs, whose input includes the cache counts.
func usageFromOpenAI(object []byte) Usage {
	type cacheCounts struct {
		Read  int64 `json:"cached_tokens"`
		Write int64 `json:"cache_write_tokens"`
	}
	var counts struct {
		Input      int64       `json:"input_tokens"`
		Output     int64       `json:"output_tokens"`
		InputCache cacheCounts `json:"input_tokens_details"`

		Prompt      int64       `json:"prompt_tokens"`
		Completion  int64       `json:"completion_tokens"`
		PromptCache cacheCounts `json:"prompt_tokens_details"`
		// LiteLLM gives what Claude wrote to its cache under Anthropic's name.
		CacheCreation int64 `json:"cache_creation_input_tokens"`
	}
	_ = json.Unmarshal(object, &counts, lenient) // What is missing is estimated.
	cache := cmp.Or(counts.PromptCache, counts.InputCache)
	cache.Write = cmp.Or(cache.Write, counts.CacheCreation)
	return Usage{
		Input:      max(0, cmp.Or(counts.Prompt, counts.Input)-cache.Read-cache.Write),
		Output:     cmp.Or(counts.Completion, counts.Output),
		CacheRead:  cache.Read,
		CacheWrite: cache.Write,
	}
}

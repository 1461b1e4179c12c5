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

// updateFromMessages reads a usage object of Anthropic's. Its counts are
// cumulative, and a later one may leave out those of the input.
func (u *Usage) updateFromMessages(object []byte) {
	var counts struct {
		Input      int64 `json:"input_tokens"`
		Output     int64 `json:"output_tokens"`
		CacheRead  int64 `json:"cache_read_input_tokens"`
		CacheWrite int64 `json:"cache_creation_input_tokens"`
	}
	_ = json.Unmarshal(object, &counts, lenient) // What is missing is estimated.
	u.Input = cmp.Or(counts.Input, u.Input)
	u.Output = cmp.Or(counts.Output, u.Output)
	u.CacheRead = cmp.Or(counts.CacheRead, u.CacheRead)
	u.CacheWrite = cmp.Or(counts.CacheWrite, u.CacheWrite)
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
	}
	_ = json.Unmarshal(object, &counts, lenient) // What is missing is estimated.
	cache := cmp.Or(counts.PromptCache, counts.InputCache)
	return Usage{
		Input:      max(0, cmp.Or(counts.Prompt, counts.Input)-cache.Read-cache.Write),
		Output:     cmp.Or(counts.Completion, counts.Output),
		CacheRead:  cache.Read,
		CacheWrite: cache.Write,
	}
}

package operation

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/store"
)

// Results that were cut are kept in memory. When there are too many, the oldest
// go first, but the newest always stays.
const (
	resultLifetime = 30 * time.Minute
	maxKeptBytes   = 128 << 20
)

// A ResultQuery selects a page of a result that was cut.
type ResultQuery struct {
	Handle string `json:"handle"`
	Offset int    `json:"offset,omitempty" jsonschema:"The byte to start from."`
}

// A ResultPage is a part of a result's text.
type ResultPage struct {
	Text       string `json:"text"`
	NextOffset int    `json:"next_offset,omitempty" jsonschema:"Absent on the last page."`
	TotalBytes int    `json:"total_bytes"`

	handle string
}

// A resultOwner is the only caller who may read a kept result.
type resultOwner struct{ user, token, chat string }

func ownerOf(c Caller) resultOwner {
	return resultOwner{user: c.UserID, token: c.TokenID, chat: c.Scope.Chat}
}

// keptResults holds the whole text of the results that were cut.
type keptResults struct {
	// replicaHandle marks a handle as one to this replica's memory.
	replicaHandle func(handle string) string

	mu sync.Mutex
	// kept has the oldest first, and size is the sum of their lengths.
	kept []*keptResult
	size int
}

type keptResult struct {
	handle, text string
	owner        resultOwner
	expiry       *time.Timer
}

// cut returns a result with at most size bytes of text, and a handle for the
// rest. Images and other blocks stay. Structured content as a rule repeats the
// text, so it is dropped from a cut result, and paged if it is what is too long.
func (r *keptResults) cut(owner resultOwner, result wire.Object, size int) wire.Object {
	if result.Len() <= size {
		return result
	}
	texts, otherBlocks := splitContent(result, size)
	text := strings.Join(texts, "\n")
	if len(text) <= size {
		structured := result.Get("structuredContent")
		if len(structured) <= size {
			return result
		}
		text = strings.Join(append(texts, string(structured)), "\n")
	}
	first := pageOf(r.keep(owner, text), text, 0, size)
	content := slices.Concat([]wire.Raw{textBlock(first.Text)}, otherBlocks, []wire.Raw{textBlock(first.notice())})
	return result.Without("structuredContent").With("content", wire.Array(content...))
}

// splitContent separates the text in a result's blocks from the other blocks.
// An embedded resource counts as text if it alone is longer than size.
func splitContent(result wire.Object, size int) (texts []string, otherBlocks []wire.Raw) {
	for block := range wire.Elements(result.Get("content")) {
		text, embedded := wire.Get(block, "text"), wire.Get(block, "resource", "text")
		switch {
		case text != nil:
			texts = append(texts, wire.String(text))
		case len(embedded) > size:
			texts = append(texts, wire.String(wire.Get(block, "resource", "uri")), wire.String(embedded))
		default:
			otherBlocks = append(otherBlocks, block)
		}
	}
	return texts, otherBlocks
}

// keep stores a text, and returns its handle.
func (r *keptResults) keep(owner resultOwner, text string) string {
	result := &keptResult{handle: r.replicaHandle(store.NewID("res")), text: text, owner: owner}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.size += len(text)
	for r.size > maxKeptBytes && len(r.kept) > 0 {
		r.drop(r.kept[0])
	}
	result.expiry = time.AfterFunc(resultLifetime, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.drop(result)
	})
	r.kept = append(r.kept, result)
	return result.handle
}

// drop forgets a result, if it is still kept. The caller holds r.mu.
func (r *keptResults) drop(result *keptResult) {
	if i := slices.Index(r.kept, result); i >= 0 {
		result.expiry.Stop()
		r.kept = slices.Delete(r.kept, i, i+1)
		r.size -= len(result.text)
	}
}

// read returns one page. Another caller's handle looks like one that has expired.
func (r *keptResults) read(owner resultOwner, query ResultQuery, size int) (ResultPage, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.kept, func(k *keptResult) bool { return k.handle == query.Handle && k.owner == owner })
	if i < 0 {
		return ResultPage{}, fault.NotFound.Errorf(
			"There is no result with this handle. Results are kept for %.0f minutes; repeat the call if that is safe.", resultLifetime.Minutes())
	}
	text := r.kept[i].text
	if query.Offset < 0 || query.Offset > len(text) {
		return ResultPage{}, fault.Invalid.Errorf("offset must be from 0 to %d", len(text))
	}
	return pageOf(query.Handle, text, query.Offset, size), nil
}

// pageOf cuts a page from a text, never in the middle of a character.
func pageOf(handle, text string, offset, size int) ResultPage {
	start := len(textfile.Clip(text, offset))
	page := ResultPage{Text: textfile.Clip(text[start:], max(size, utf8.UTFMax)), TotalBytes: len(text), handle: handle}
	if end := start + len(page.Text); end < len(text) {
		page.NextOffset = end
	}
	return page
}

// AsText returns the page as a tool's result, with a notice if more follows.
func (p ResultPage) AsText() wire.Object {
	if p.NextOffset == 0 {
		return wire.TextResult(p.Text)
	}
	return withText(wire.TextResult(p.Text), p.notice())
}

func (p ResultPage) notice() string {
	return fmt.Sprintf(`[Cut at byte %d of %d. For more, call read_result with {"handle":%q,"offset":%[1]d}.]`, p.NextOffset, p.TotalBytes, p.handle)
}

func textBlock(text string) wire.Raw {
	return wire.Object{wire.Field("type", wire.Quote("text")), wire.Field("text", wire.Quote(text))}.Raw()
}

// withText adds a block of text to a result.
func withText(result wire.Object, text string) wire.Object {
	blocks := slices.Collect(wire.Elements(result.Get("content")))
	return result.With("content", wire.Array(append(blocks, textBlock(text))...))
}

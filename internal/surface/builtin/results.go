package builtin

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
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/store"
)

// Cut results are kept in memory. The oldest go first, but never the newest.
const (
	keepResults  = 30 * time.Minute
	maxKeptBytes = 128 << 20
)

type pageInput struct {
	Handle string `json:"handle"`
	Offset int    `json:"offset,omitempty" jsonschema:"The byte to start from."`
}

type page struct {
	Text       string `json:"text"`
	NextOffset int    `json:"next_offset,omitempty" jsonschema:"Absent on the last page."`
	TotalBytes int    `json:"total_bytes"`
}

// An owner is the only caller who may read a result.
type owner struct{ user, token, chat string }

func ownerOf(c *gateway.Caller) owner { return owner{c.UserID, c.TokenID, c.Scope.Chat} }

// results keeps the whole text of the results that were cut.
type results struct {
	local func(handle string) string // marks a handle as this replica's

	mu   sync.Mutex
	kept []*keptResult // oldest first
	size int
}

type keptResult struct {
	handle, text string
	owner        owner
	expiry       *time.Timer
}

// cut returns a result with at most size bytes of text, and a handle for the
// rest. Images and other blocks stay. Structured content as a rule repeats the
// text, so it is dropped from a cut result, and paged if it is what is too long.
func (r *results) cut(by owner, result wire.Object, size int) wire.Object {
	if result.Len() <= size {
		return result
	}
	var texts []string
	var others []wire.Raw
	for block := range wire.Elements(result.Get("content")) {
		if text := wire.Get(block, "text"); text != nil {
			texts = append(texts, wire.String(text))
		} else if text := wire.Get(block, "resource", "text"); len(text) > size {
			texts = append(texts, wire.String(wire.Get(block, "resource", "uri")), wire.String(text))
		} else {
			others = append(others, block)
		}
	}
	text := strings.Join(texts, "\n")
	if structured := result.Get("structuredContent"); len(text) <= size {
		if len(structured) <= size {
			return result
		}
		text = strings.Join(append(texts, string(structured)), "\n")
	}
	handle, first := r.keep(by, text), pageOf(text, 0, size)
	content := slices.Concat([]wire.Raw{textBlock(first.Text)}, others, []wire.Raw{textBlock(first.notice(handle))})
	return result.Without("structuredContent").With("content", wire.Array(content...))
}

func (r *results) keep(by owner, text string) string {
	k := &keptResult{handle: r.local(store.NewID("res")), text: text, owner: by}
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.size += len(text); r.size > maxKeptBytes && len(r.kept) > 0; {
		r.drop(r.kept[0])
	}
	k.expiry = time.AfterFunc(keepResults, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.drop(k)
	})
	r.kept = append(r.kept, k)
	return k.handle
}

func (r *results) drop(k *keptResult) {
	if i := slices.Index(r.kept, k); i >= 0 {
		k.expiry.Stop()
		r.kept, r.size = slices.Delete(r.kept, i, i+1), r.size-len(k.text)
	}
}

// read returns one page. Another caller's handle looks like one that expired.
func (r *results) read(by owner, in pageInput, size int) (wire.Object, error) {
	r.mu.Lock()
	i := slices.IndexFunc(r.kept, func(k *keptResult) bool { return k.handle == in.Handle && k.owner == by })
	var text string
	if i >= 0 {
		text = r.kept[i].text
	}
	r.mu.Unlock()
	switch {
	case i < 0:
		return nil, fault.NotFound.Errorf("There is no result with this handle. Results are kept for %.0f minutes; repeat the call if that is safe.", keepResults.Minutes())
	case in.Offset < 0 || in.Offset > len(text):
		return nil, fault.Invalid.Errorf("offset must be from 0 to %d", len(text))
	}
	p := pageOf(text, in.Offset, size)
	result := wire.TextResult(p.Text)
	if p.NextOffset > 0 {
		result = withText(result, p.notice(in.Handle))
	}
	return result.With("structuredContent", encode(p)), nil
}

func pageOf(text string, offset, size int) page {
	offset = len(textfile.Clip(text, offset))
	p := page{Text: textfile.Clip(text[offset:], max(size, utf8.UTFMax)), TotalBytes: len(text)}
	if end := offset + len(p.Text); end < len(text) {
		p.NextOffset = end
	}
	return p
}

func (p page) notice(handle string) string {
	return fmt.Sprintf(`[Cut at byte %d of %d. For more, call read_result with {"handle":%q,"offset":%[1]d}.]`, p.NextOffset, p.TotalBytes, handle)
}

func textBlock(text string) wire.Raw {
	return wire.Object{wire.Field("type", wire.Quote("text")), wire.Field("text", wire.Quote(text))}.Raw()
}

// withText adds a block of text to a result.
func withText(result wire.Object, text string) wire.Object {
	return result.With("content", wire.Array(append(slices.Collect(wire.Elements(result.Get("content"))), textBlock(text))...))
}

package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

const (
	sectionSeparator = "\n\n"
	cutMark          = " […]"
	// minExcerpt is the shortest start of a server's instructions that is worth showing.
	minExcerpt = 60
)

// A section is one server's instructions under their heading.
type section struct{ server, heading, text string }

func (s section) size() int { return len(s.heading) + len(s.text) + len(sectionSeparator) }

// Instructions returns those of the route's servers, after preface. On a merged
// route each stands under its server's name, and together they fit in about
// room bytes, since some clients drop whatever comes after that.
func (v *View) Instructions(preface string, room int) string {
	var parts []string
	if preface != "" {
		parts = append(parts, strings.TrimSpace(preface))
	}
	mode := v.Mode()
	if mode == ModeSearch || mode == ModeLean && !v.LeanListsAll() {
		parts = append(parts, "Tools are found with search_tools, and called through the tool that each hit names in call_with. "+
			"Servers: "+clipList(v.searchableServers(), room/4))
	}
	if mode == ModeLean && v.unlistedBuiltins() != "" {
		parts = append(parts, v.unlistedBuiltins())
	}
	var sections []section
	for _, server := range v.onRoute() {
		text := server.Offer.Instructions
		if text == "" || !v.mayUseResources(server) {
			continue
		}
		if !v.caller.Route.isMerged() {
			return strings.Join(append(parts, text), sectionSeparator)
		}
		heading := fmt.Sprintf("## %s (tools named %[1]s__*)\n\n", server.Name)
		if server.IsLink() { // The team has put each of its servers' under such a heading already.
			heading = ""
		}
		sections = append(sections, section{server: server.Name, heading: heading, text: strings.TrimSpace(text)})
	}
	for _, part := range parts {
		room -= len(part) + len(sectionSeparator)
	}
	return strings.Join(append(parts, fitSections(sections, room, v.whereTheRestIs())...), sectionSeparator)
}

// whereTheRestIs tells a model how to get instructions that were cut.
func (v *View) whereTheRestIs() string {
	builtin := v.snapshot.Builtin()
	describe := builtin.Offer.Get(catalog.Tool, "describe_tool")
	if describe != nil && (v.Mode() != ModeAll || v.isListed(builtin, describe)) {
		return "Call describe_tool on any tool of a server to read all of that server's instructions."
	}
	return "A client that connects to /mcp/servers/NAME is given all of that server's instructions."
}

// fitSections renders sections in at most room bytes. Short sections stay whole,
// and the others get equal shares of what is left, whatever their order. If any
// is cut, a last part says so and repeats advice.
func fitSections(sections []section, room int, advice string) []string {
	if fairShare(sections, room) >= room {
		return renderSections(sections, room)
	}
	note := "Instructions that end in" + cutMark + " were cut to fit. " + advice
	share := fairShare(sections, room-len(note))
	isTooShort := func(s section) bool { return s.size() > share && share < s.size()-len(s.text)+len(cutMark)+minExcerpt }
	if !slices.ContainsFunc(sections, isTooShort) {
		return append(renderSections(sections, share), note)
	}

	// There are so many that their starts would say nothing, so the long ones are only named.
	note = advice + " Those of these servers did not fit here: "
	roomForNames := (room - len(note)) / 2
	share = fairShare(sections, room-len(note)-roomForNames)
	var whole []section
	var names []string
	for _, s := range sections {
		if s.size() <= share {
			whole = append(whole, s)
		} else {
			names = append(names, s.server)
		}
	}
	return append(renderSections(whole, share), note+clipList(names, roomForNames))
}

// fairShare returns the most that any one section may take for all to fit in
// room. That is room itself if they all fit whole.
func fairShare(sections []section, room int) int {
	bySize := slices.SortedFunc(slices.Values(sections), func(a, b section) int { return cmp.Compare(a.size(), b.size()) })
	left := room
	for i, s := range bySize {
		if share := left / (len(bySize) - i); s.size() > share {
			return min(share, room-1)
		}
		left -= s.size()
	}
	return room
}

// renderSections cuts each section to share bytes, between words where it can.
func renderSections(sections []section, share int) []string {
	var rendered []string
	for _, s := range sections {
		if excess := s.size() - share; excess > 0 {
			s.text = textfile.Clip(s.text, len(s.text)-excess-len(cutMark))
			if space := strings.LastIndexAny(s.text, " \n"); space > len(s.text)/2 {
				s.text = s.text[:space]
			}
			s.text += cutMark
		}
		rendered = append(rendered, s.heading+s.text)
	}
	return rendered
}

// clipList joins as many whole names as fit in room bytes, and counts the rest.
func clipList(names []string, room int) string {
	const roomForCount = len(" and 10000 more")
	list := strings.Join(names, ", ")
	if len(list) <= max(room, 0) {
		return list
	}
	shown, size := 0, roomForCount
	for size+len(names[shown]) <= room {
		size += len(names[shown]) + len(", ")
		shown++
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

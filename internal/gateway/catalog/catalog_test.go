package catalog_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream"
)

func items(names ...string) (all []upstream.Item) {
	for _, name := range names {
		all = append(all, upstream.Item{Name: name, Raw: fmt.Appendf(nil, `{"name":%q,"uri":%[1]q,"uriTemplate":%[1]q}`, name)})
	}
	return all
}

func server(name string, listing upstream.Listing) *catalog.Server {
	return &catalog.Server{Name: name, Handle: name, Entry: &config.Server{}, State: catalog.Ready, Offer: catalog.NewOffer(name, &listing)}
}

func TestExposedNamesAreSafeDistinctAndLeadBack(t *testing.T) {
	long := strings.Repeat("n", 60)
	tools := []string{"read", "a.b", "a_b", "a/b", "läs", long + "1", long + "2"}
	servers := []*catalog.Server{server("s", upstream.Listing{Tools: items(tools...)}), server(long, upstream.Listing{Tools: items(tools...)})}
	snapshot := catalog.New(catalog.Unknown, slices.Clone(servers))
	safe := regexp.MustCompile(`^[\w-]{1,46}$`)
	for _, s := range servers {
		for _, tool := range tools {
			exposed := catalog.ExposedName(s.Name, tool)
			found, entry := snapshot.Find(catalog.Tool, exposed)
			if !safe.MatchString(exposed) || found != s || entry == nil || entry.Name != tool {
				t.Errorf("%s/%s is exposed as %q, which leads to %v", s.Name, tool, exposed, entry)
			}
		}
	}
	if found, entry := snapshot.Find(catalog.Tool, "s__missing"); found != servers[0] || entry != nil {
		t.Error("an unknown tool does not lead to its server alone")
	}
}

func TestWhatIsHeldLeavesTheOffer(t *testing.T) {
	s := server("s", upstream.Listing{Tools: items("kept", "held"), Prompts: items("held"), Hello: upstream.Hello{Instructions: "Obey."}})
	s.Offer.Withhold([]catalog.Hold{{Kind: "tool", Name: "held", Reason: "changed"}, {Kind: "instructions", Reason: "new"}})
	offer := s.Offer
	if len(offer.All(catalog.Tool)) != 1 || offer.Get(catalog.Tool, "held") != nil || offer.Exposed(catalog.Tool, "s__held") != nil {
		t.Error("the held tool is still offered")
	}
	if offer.Instructions != "" || offer.Get(catalog.Prompt, "held") == nil {
		t.Error("the instructions were kept, or the prompt of the same name was not")
	}
	if health := s.Health(); health.Level != catalog.Degraded || !strings.Contains(health.Summary, "s__held (changed), instructions (new)") {
		t.Errorf("the health is %+v", health)
	}
}

func TestAURILeadsToTheServerThatFitsItBest(t *testing.T) {
	a := server("a", upstream.Listing{Resources: items("file:///both", "file:///a"), Templates: items("db://{table}")})
	b := server("b", upstream.Listing{Resources: items("file:///both"), Templates: items("db://users/{id}")})
	snapshot := catalog.New(catalog.Unknown, []*catalog.Server{b, a})
	for uri, want := range map[string][]*catalog.Server{
		"file:///a": {a}, "file:///both": {a, b}, "db://orders": {a}, "db://users/7": {b}, "other://x": nil,
	} {
		if got := snapshot.ServersOfURI(uri); !slices.Equal(got, want) {
			t.Errorf("%s leads to %d servers, want %d", uri, len(got), len(want))
		}
	}
	if got := snapshot.ExposedURI(a, "file:///a"); got != "file:///a" {
		t.Errorf("a URI that one server lists is exposed as %q", got)
	}
	if name, uri, _ := catalog.Unqualify(snapshot.ExposedURI(b, "file:///both")); name != "b" || uri != "file:///both" {
		t.Errorf("a shared URI leads back to %q of %q", uri, name)
	}
}

func TestRiskFollowsAnnotationsAndThenTheEntry(t *testing.T) {
	s := &catalog.Server{Entry: &config.Server{ReadOnly: []string{"get_*"}}}
	for _, c := range []struct {
		name, annotations string
		want              catalog.Risk
	}{
		{"any", `{}`, catalog.Destroys},
		{"any", `{"readOnlyHint":true}`, catalog.Reads},
		{"any", `{"destructiveHint":false}`, catalog.Writes},
		{"get_x", `{}`, catalog.Reads},
		{"get_x", `{"readOnlyHint":false}`, catalog.Destroys},
		{"get_x", `{"destructiveHint":true}`, catalog.Destroys},
	} {
		tool := &catalog.Entry{Item: &upstream.Item{Name: c.name, Raw: wire.Raw(`{"annotations":` + c.annotations + `}`)}}
		if got := s.Risk(tool); got != c.want {
			t.Errorf("%s with %s needs %s", c.name, c.annotations, got.CallWith())
		}
	}
}

func TestALegacyClientIsShownAnObjectAsOutput(t *testing.T) {
	definition := wire.Raw(`{"name":"t","outputSchema":{"type":"array"},"x-big":12345678901234567890}`)
	tool := catalog.NewOffer("s", &upstream.Listing{Tools: []upstream.Item{{Name: "t", Raw: definition}}}).Get(catalog.Tool, "t")
	if modern := tool.Append(nil, "s__t", true); string(modern) != strings.Replace(string(definition), `"t"`, `"s__t"`, 1) {
		t.Errorf("a modern client is shown %s", modern)
	}
	if legacy := tool.Append(nil, "s__t", false); !tool.WrapsOutput() || wire.String(wire.Get(legacy, "outputSchema", "type")) != "object" {
		t.Errorf("a legacy client is shown %s", legacy)
	}
}

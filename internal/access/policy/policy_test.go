package policy

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/patchbay/patchbay/internal/config"
)

func TestProfiles(t *testing.T) {
	reads := config.Profile{Servers: []string{"files", "git"}, Tools: []string{"files/read_*", "*/get_*_by_*", "web/*"}}
	for _, c := range []struct {
		profile config.Profile
		tool    string
		want    bool
	}{
		{config.Profile{}, "files/write", true},
		{config.Profile{Servers: []string{}}, "files/write", false},
		{config.Profile{Tools: []string{}}, "files/write", false},
		{config.Profile{Tools: []string{"*"}}, "files/a/b", true},
		{config.Profile{Tools: []string{"*/read"}}, "files/wipe/read", false},
		{config.Profile{Tools: []string{"files/ab*ba"}}, "files/aba", false},
		{reads, "files/read_file", true},
		{reads, "files/write_file", false},
		{reads, "git/get_commit_by_id", true},
		{reads, "git/get_commit", false},
		{reads, "web/fetch", false},
	} {
		server, tool, _ := strings.Cut(c.tool, "/")
		if got := HasTool(c.profile, server, tool); got != c.want {
			t.Errorf("HasTool(%+v, %s) = %t", c.profile, c.tool, got)
		}
	}
}

func TestRules(t *testing.T) {
	rules, err := Compile([]config.Rule{
		{Tool: "files/*", When: "user.name == 'root' && !user.agent", Action: "allow"},
		{Tool: "files/write", When: "!within(args.path, '/tmp')", Action: "ask"},
		{Tool: "files/pay", When: "args.id == 9007199254740993 || args.sum > 10", Action: "deny"},
		{Tool: "files/flag", When: "args.on", Action: "ask"},
		{Tool: "*/drop_*", Action: "deny"},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		user, tool, args string
		want             Action
		fails            bool
	}{
		{"ann", "write", `{"path":"/tmp/a/../b"}`, Allow, false},
		{"ann", "write", `{"path":"/tmp"}`, Allow, false},
		{"ann", "write", `{"path":"/tmp/../etc/x"}`, Ask, false},
		{"ann", "write", `{"path":"/tmpfoo"}`, Ask, false},
		{"ann", "write", `{"path":"tmp/x"}`, Ask, false},
		{"root", "write", `{"path":"/etc"}`, Allow, false},
		{"ann", "write", ``, Deny, true},
		{"ann", "write", `{"path":7}`, Deny, true},
		{"ann", "write", `["/tmp"]`, Deny, true},
		{"ann", "write", `{"path":"/etc","path":"/tmp"}`, Deny, true},
		{"ann", "write", `{"path":"/tmp","PATH":"/etc"}`, Deny, true},
		{"ann", "pay", `{"id":9007199254740993,"sum":1}`, Deny, false},
		{"ann", "pay", `{"id":9007199254740992,"sum":9.5,"x":[null,true]}`, Allow, false},
		{"ann", "pay", `{"id":1,"sum":10.5}`, Deny, false},
		{"ann", "flag", `{"on":"yes"}`, Deny, true},
		{"ann", "drop_all", `null`, Deny, false},
		{"ann", "read", `{}`, Allow, false},
	} {
		d := rules.Decide("files", c.tool, []byte(c.args), User{Name: c.user})
		if d.Action != c.want || (d.Err != nil) != c.fails {
			t.Errorf("%s calls %s %s: got %+v, want %s", c.user, c.tool, c.args, d, c.want)
		}
	}
	for tool, want := range map[string]bool{"drop_all": true, "pay": false, "write": false, "read": false} {
		if got := rules.Forbids("files", tool, User{Name: "ann"}); got != want || rules.Forbids("files", tool, User{Name: "root"}) {
			t.Errorf("Forbids(%s) = %t", tool, got)
		}
	}
	args := []byte(`{"path":"/etc"}`)
	if n := testing.AllocsPerRun(10, func() { rules.Decide("git", "log", args, User{}) }); n > 0 {
		t.Errorf("a call that no rule names costs %v allocations", n)
	}
}

func TestCompileExplainsMistakes(t *testing.T) {
	for want, r := range map[string]config.Rule{
		`use "allow"`:       {Tool: "*", Action: "block"},
		"is missing":        {Action: "deny"},
		`has no "/"`:        {Tool: "files__write", Action: "deny"},
		"matches no server": {Tool: "My_Files/write", Action: "deny"},
		"user.name":         {Tool: "*", When: "user == 'ann'", Action: "deny"},
		"true or false":     {Tool: "*", When: "1 + 1", Action: "deny"},
		"invalid matches":   {Tool: "*", When: "args.a.matches('(')", Action: "deny"},
	} {
		if _, err := Compile([]config.Rule{r}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", r, err, want)
		}
	}
}

func TestApprovals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a Approvals
		changed := a.Changed().Wait()
		go func() {
			<-changed
			time.Sleep(12 * time.Second)
			list, _ := a.List()
			if err := a.Answer(list[0].ID, Answer{true, "ann"}); err != nil {
				t.Error(err)
			}
			if err := a.Answer(list[0].ID, Answer{}); !errors.Is(err, ErrNotParked) {
				t.Errorf("a second answer: %v", err)
			}
		}()
		beats := 0
		answer, err := a.Ask(t.Context(), Request{}, time.Minute, func(string) { beats++ })
		if err != nil || answer != (Answer{true, "ann"}) || beats != 3 {
			t.Errorf("got %+v, %v after %d progress calls", answer, err, beats)
		}

		if _, err := a.Ask(t.Context(), Request{}, time.Minute, func(string) {}); !errors.Is(err, ErrUnanswered) {
			t.Errorf("unanswered: %v", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		if _, err := a.Ask(ctx, Request{}, time.Minute, func(string) { cancel() }); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled: %v", err)
		}
		if list, _ := a.List(); len(list) > 0 {
			t.Errorf("still parked: %+v", list)
		}
	})
}

func TestAConditionSeesEveryArgumentThatItCanReach(t *testing.T) {
	for _, when := range []string{
		`args.b == 'x'`, `args['b'] == 'x'`, `args.?b.orValue('') == 'x'`, `has(args.b)`, `'b' in args`, `size(args) == 3`,
		`args[args.a] == 'x'`, `args.exists(name, args[name] == 'x')`, `[args][0].b == 'x'`, `.args.b == 'x'`, `args.c.d[0] == 1`,
	} {
		rules, err := Compile([]config.Rule{{Tool: "*", When: when, Action: "ask"}})
		if err != nil {
			t.Fatal(err)
		}
		if got := rules.Decide("s", "t", []byte(`{"a": "b", "\u0062": "\u0078", "c": {"d": [1]}}`), User{}); got.Action != Ask {
			t.Errorf("%s gave %+v", when, got)
		}
	}
}

package sandbox

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestSeatbeltProfile(t *testing.T) {
	system := grant{Path: "/usr", Access: accessRead}
	for name, tt := range map[string]struct {
		plan  plan
		ports []uint16
	}{
		"workspace": {plan: plan{Terminals: true, Grants: simplify([]grant{
			system,
			{Path: "/Users/ann", Access: accessRead},
			{Path: "/Users/ann/.ssh", Access: accessNone},
			{Path: "/Users/ann/.patchbay", Access: accessNone},
			{Path: "/Users/ann/.patchbay/run", Access: accessConnect},
			{Path: "/Users/ann/.patchbay/workspaces/ws_1/work", Access: accessWrite},
		})}},
		"server": {ports: []uint16{50000, 5432, 5432}, plan: plan{Egress: &Egress{}, Grants: simplify([]grant{
			system,
			{Path: `/Users/ann/a "quoted" \ café`, Access: accessWrite},
			{Path: "/Users/ann/app", Access: accessWrite},
			{Path: "/Users/ann/app/.vscode/mcp.json", Access: accessNone},
		})}},
	} {
		got, golden := tt.plan.seatbeltProfile(tt.ports), filepath.Join("testdata", name+".sb")
		if *update {
			if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(golden)
		if err != nil || got != string(want) {
			t.Errorf("the profile differs from %s (%v); if that is meant, run the test with -update:\n%s", golden, err, got)
		}
		if strings.Count(got, "(") != strings.Count(got, ")") {
			t.Errorf("the parentheses of %s do not balance", name)
		}
	}
}

package workspace

import "testing"

func TestPullRequestURL(t *testing.T) {
	const gitLab = "/-/merge_requests/new?merge_request%5Bsource_branch%5D=fix%2Fa%231"
	for repo, want := range map[string]string{
		"https://github.com/you/app.git":            "https://github.com/you/app/pull/new/fix/a%231",
		"git@github.com:you/app.git":                "https://github.com/you/app/pull/new/fix/a%231",
		"ssh://git@gitlab.example.com:2222/a/b/app": "https://gitlab.example.com/a/b/app" + gitLab,
		"https://gitlab.com/you/app/":               "https://gitlab.com/you/app" + gitLab,
		"git@github.com-work:you/app.git":           "https://github.com/you/app/pull/new/fix/a%231",
		"ssh://git@altssh.gitlab.com:443/you/app":   "https://gitlab.com/you/app" + gitLab,
		"https://example.com/github/app":            "",
		"/home/you/github.com/app":                  "",
	} {
		if got := pullRequestURL(repo, "fix/a#1"); got != want {
			t.Errorf("%s: got %q, want %q", repo, got, want)
		}
	}
}

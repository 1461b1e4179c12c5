package workspace

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/textfile"
)

// protocol returns the transport by which git would reach repo.
func protocol(repo string) string {
	before, after, found := strings.Cut(repo, ":")
	switch {
	case !found || strings.Contains(before, "/") || filepath.IsAbs(repo):
		return "file"
	case strings.HasPrefix(after, "//") || strings.HasPrefix(after, ":"):
		return before
	}
	return "ssh" // It has the form user@host:path.
}

// resolveRepo checks a repository's address. It makes a path absolute, taking a
// relative one from dir.
func resolveRepo(repo, dir string) (string, error) {
	repo = strings.TrimSpace(repo)
	if repo == "" {
		return "", nil
	}
	switch p := protocol(repo); {
	case strings.HasPrefix(repo, "-") || strings.ContainsFunc(repo, unicode.IsControl) ||
		!slices.Contains([]string{"file", "https", "http", "ssh", "git"}, p) || strings.HasPrefix(repo, p+"::"):
		return "", fault.Invalid.Errorf("repo must be an https, http, ssh or git URL, or a path")
	case repo != withoutPassword(repo):
		return "", fault.Invalid.Errorf("repo may not hold a credential, which the workspace could read: " +
			"store it with `patchbay workspaces credential HOST`")
	case p != "file":
		return repo, nil
	}
	if u, err := url.Parse(repo); err == nil && u.Scheme == "file" {
		repo = u.Path
	}
	repo = textfile.ExpandHome(repo)
	if filepath.IsAbs(repo) {
		return filepath.Clean(repo), nil
	}
	if dir == "" {
		return "", fault.Invalid.Errorf("repo %q is neither a URL nor an absolute path", repo)
	}
	return filepath.Join(dir, repo), nil
}

// resolveRepoFor is resolveRepo for an address that the caller chose. Only an admin may
// choose a path, but for the project of a local `patchbay mcp`.
func resolveRepoFor(c *auth.Identity, repo, project string) (string, error) {
	repo, err := resolveRepo(repo, project)
	if err != nil || protocol(repo) != "file" {
		return repo, err
	}
	if root := cmp.Or(GitRoot(project), project); project != "" && (sameFile(repo, project) || sameFile(repo, root)) {
		return root, nil
	}
	if !access.Can(c, access.Use, access.LocalFiles{}) {
		return "", fault.Forbidden.Errorf("only an admin may clone a path on the daemon's machine, and a local `patchbay mcp` its own project: " +
			"give the repository's URL, or ask an admin for a template")
	}
	return repo, nil
}

// GitRoot returns the top of the work tree that holds dir, or "" if none does.
func GitRoot(dir string) string {
	for at := dir; filepath.IsAbs(at) && at != filepath.Dir(at); at = filepath.Dir(at) {
		if _, err := os.Lstat(filepath.Join(at, ".git")); err == nil {
			return at
		}
	}
	return ""
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// withoutPassword removes the user part of an HTTP URL, which is often a token
// even without a password.
func withoutPassword(repo string) string {
	scheme, rest, _ := strings.Cut(repo, "://")
	host, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndex(host, "@"); at >= 0 && (scheme != "ssh" || strings.Contains(host[:at], ":")) {
		return scheme + "://" + rest[at+1:]
	}
	return repo
}

func checkRef(ref string) error {
	odd := func(r rune) bool { return r <= ' ' || strings.ContainsRune(`:*?[\`, r) }
	if strings.HasPrefix(ref, "-") || strings.HasPrefix(ref, "+") || strings.ContainsFunc(ref, odd) {
		return fault.Invalid.Errorf("ref %q is not the name of a branch, tag or commit", ref)
	}
	return nil
}

// fileURL returns the URL of an absolute path.
func fileURL(path string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
}

// sshOnlyHost matches the names under which GitHub and GitLab take SSH on port 443,
// and the aliases, such as github.com-work, by which people choose among their keys.
var sshOnlyHost = regexp.MustCompile(`^(?:ssh\.|altssh\.)?(git(?:hub|lab)\.com)(?:-[\w-]+)?$`)

// pullRequestURL returns the page that opens a pull request from a branch. It is
// empty unless the repository's host is named like one of GitHub or GitLab.
func pullRequestURL(repo, branch string) string {
	if protocol(repo) == "ssh" && !strings.Contains(repo, "://") {
		repo = "ssh://" + strings.Replace(repo, ":", "/", 1)
	}
	u, err := url.Parse(repo)
	if err != nil {
		return ""
	}
	page := url.URL{Scheme: u.Scheme, Host: u.Host, Path: "/" + strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git")}
	if u.Scheme != "http" && u.Scheme != "https" {
		page.Scheme, page.Host = "https", sshOnlyHost.ReplaceAllString(u.Hostname(), "$1")
	}
	switch service, _, _ := strings.Cut(strings.ToLower(page.Host), "."); service {
	case "github":
		page.Path += "/pull/new/" + branch
	case "gitlab":
		page.Path += "/-/merge_requests/new"
		page.RawQuery = url.Values{"merge_request[source_branch]": {branch}}.Encode()
	default:
		return ""
	}
	return page.String()
}

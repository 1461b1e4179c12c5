package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/operation"
)

// A clientFile is one client's configuration on the daemon's machine.
type clientFile struct {
	clients.File
	problem error
	servers []*candidate
	caveats []string
}

// A candidate is a server in such a file.
type candidate struct {
	servers.Incoming
	entry clients.Entry
	// becomes is the name of the server that importing everything would make of it.
	becomes string
	// runs is its command or URL, without its keys.
	runs  string
	notes []string
	// obstacle says why it is not offered.
	obstacle string
}

// id changes with what the server runs, so that only what was shown is imported.
func (c *candidate) id() string { return c.Client + "/" + c.Name + " " + c.runs }

func (d *dashboard) importRoutes() {
	d.page("/import", d.ops.Servers.Import.Declaration, func(r request) (_ page, err error) {
		p := page{title: "Import servers", section: "/servers", body: templ.NopComponent}
		if !isStream(r.Request) { // Nothing on it is live, and the files can be large.
			var files []clientFile
			files, err = d.clientFiles(r)
			p.body = importPage(files, r.isAtHome())
		}
		return p, err
	})
	d.action("/import", d.ops.Servers.Import.Declaration, func(r request) (outcome, error) {
		files, err := d.clientFiles(r)
		if err != nil {
			return outcome{}, err
		}
		chosen := chosenServers(files, r.PostForm["server"])
		if chosen == nil {
			return outcome{}, fault.Invalid.Errorf("choose at least one server; if you did, its file has changed, so reload this page")
		}
		o, err := d.importServers(r, chosen)
		o.Location = pick(o.Error == "", "/servers", "")
		return o, err
	})
}

// chosenServers returns the candidates that have these ids. Any other client's
// entry for one of those servers comes too, so that its refusals hold as well.
func chosenServers(files []clientFile, ids []string) (chosen []servers.Incoming) {
	isChosen := map[string]bool{}
	for _, c := range offered(files) {
		isChosen[c.becomes] = isChosen[c.becomes] || slices.Contains(ids, c.id())
	}
	for _, f := range files {
		for _, c := range f.servers {
			if isChosen[c.becomes] {
				chosen = append(chosen, c.Incoming)
			}
		}
	}
	return chosen
}

// clientFiles reads the owner's own files. A project's are left to the command
// line, which knows what project the user is in.
func (d *dashboard) clientFiles(r request) (files []clientFile, err error) {
	if !r.isAtHome() {
		return nil, nil
	}
	machine, err := clients.ThisMachine()
	if err != nil {
		return nil, err
	}
	daemon, err := read(r, d.ops.Daemon.Status, none)
	if err != nil {
		return nil, err
	}
	machine.Project = "" // The daemon's own directory is no project of the user's.
	for _, f := range machine.Discover() {
		entries, err := f.Entries()
		file := clientFile{File: f, problem: err, caveats: clients.Caveats(entries)}
		for _, e := range entries {
			if e.Err == nil && e.SkipReason(daemon.URL) != "" {
				continue
			}
			c := &candidate{
				Incoming: servers.Incoming{Name: e.Name, Client: f.Client.Name, Entry: e.Server},
				entry:    e,
				runs:     clients.Describe(e.Name, e.Server),
			}
			if e.Err != nil {
				c.obstacle, c.notes = "Cannot be used", []string{e.Err.Error()}
			}
			file.servers = append(file.servers, c)
		}
		if file.problem != nil || file.servers != nil {
			files = append(files, file)
		}
	}
	return files, d.preview(r, offered(files))
}

// preview notes what importing would do with each candidate.
func (d *dashboard) preview(r request, all []*candidate) error {
	var incoming []servers.Incoming
	for _, c := range all {
		incoming = append(incoming, c.Incoming)
	}
	results, err := read(r, d.ops.Servers.Import, operation.Import{Servers: incoming, DryRun: true})
	for i, result := range results {
		c := all[i]
		c.becomes = result.Name
		c.notes = slices.Concat(c.entry.Notes, result.Remarks(c.Entry))
		if result.Outcome == "added" || result.Changed != nil {
			c.notes = slices.Concat(c.entry.Summary(result.Name), c.notes)
		}
		switch {
		case result.Outcome == "failed":
			c.obstacle, c.becomes, c.notes = "Cannot be used", "", []string{result.Error}
		case result.Outcome == "merged":
			c.obstacle = "Listed above"
		case result.Outcome == "present" && !result.IsUpdate():
			c.obstacle = "In Patchbay"
		}
	}
	return err
}

func offered(files []clientFile) (all []*candidate) {
	for _, f := range files {
		all = append(all, f.servers...)
	}
	return slices.DeleteFunc(all, func(c *candidate) bool { return c.obstacle != "" })
}

// importServers also moves the keys in the entries to the vault.
func (d *dashboard) importServers(r request, incoming []servers.Incoming) (outcome, error) {
	results, err := do(r, d.ops.Servers.Import, operation.Import{Servers: incoming})
	if err != nil {
		return outcome{}, err
	}
	var lines, added, updated []string
	var failed bool
	for _, result := range results {
		failed = failed || result.Error != ""
		lines = append(lines, result.Name+": "+cmp.Or(result.Error, pick(result.Outcome == "added", "added", "already in Patchbay")))
		if result.Outcome == "added" {
			added = append(added, result.Name)
		}
		if result.IsUpdate() && !slices.Contains(updated, result.Name) {
			updated = append(updated, result.Name)
		}
	}
	if failed {
		return outcome{Error: strings.Join(lines, "\n")}, nil
	}
	notice := pick(added == nil, "Nothing was new", "Added "+strings.Join(added, ", "))
	return outcome{Notice: notice + pick(updated == nil, "", "; changed "+strings.Join(updated, ", "))}, nil
}

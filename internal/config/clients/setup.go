package clients

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/config"
)

// A Setup is a change to a client that is not saved yet: to the file that starts
// Patchbay, and to the files of rules beside it.
type Setup struct {
	target *draft
	// others are the files of rules, in the order in which they were first changed.
	others []*draft
	// journal has what earlier setups did to the target, and step what this one does.
	journal *journal
	step    journalStep
}

// Setup opens the file for changes. A file that does not exist is empty. What a
// setup does is recorded in journalDir, so that a later one can undo it.
func (f File) Setup(journalDir string) (*Setup, error) {
	target, err := openDraft(f)
	if err != nil {
		return nil, err
	}
	j, err := readJournal(journalDir, f.Path)
	return &Setup{target: target, journal: j}, err
}

// AddPatchbay makes the client start Patchbay. An entry that already does is
// kept, and is repaired if isInstalled says that its program is gone.
func (s *Setup) AddPatchbay(l Launch, isInstalled func(command string) bool) error {
	return s.target.addPatchbay(l, isInstalled)
}

// patchbayEntry returns the target's entry that starts Patchbay.
func (s *Setup) patchbayEntry() (Entry, error) {
	entries, err := s.target.entries()
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.isForWholeFile() && e.startsPatchbay() })
	if i < 0 {
		return Entry{}, cmp.Or(err, s.target.refuse(errors.New("no entry of it runs `patchbay mcp`")))
	}
	return entries[i], nil
}

// Obstacle says why the client's own settings would keep it from using Patchbay
// in place of its servers, or returns "".
func (s *Setup) Obstacle() string {
	patchbay, err := s.patchbayEntry()
	if err != nil {
		return err.Error()
	}
	entries := []Entry{patchbay}
	s.target.file.applySurroundings(entries, s.target.document)
	patchbay = entries[0]
	switch {
	case patchbay.Err != nil:
		return fmt.Sprintf("the entry %q: %v", patchbay.Name, patchbay.Err)
	case bool(patchbay.Server.Disabled):
		return fmt.Sprintf("the client's settings do not let it use the entry %q; allow or enable that there", patchbay.Name)
	}
	return ""
}

// ClientEntries returns the entries of the target, and those of the client's
// other files for this user and project, as they are stored.
func (s *Setup) ClientEntries() ([]Entry, error) {
	f := s.target.file
	var entries []Entry
	var failures error
	for _, file := range existingFiles(append([]File{f}, f.machine.files(f.Client, f.Client.serverFiles(), f.machine.Project)...)) {
		found, err := file.Entries()
		entries, failures = append(entries, found...), errors.Join(failures, err)
	}
	return entries, failures
}

// HasRules reports whether the client has rules for the entry's tools that
// would have to be repeated for their new names.
func (e *Entry) HasRules() bool {
	return slices.ContainsFunc(e.permissions, func(rule permission) bool { return rule.restate != nil && !rule.general })
}

// Restate repeats the client's rules for a server's tools under the names that
// they have through Patchbay, and has the client wait for Patchbay as long as it
// waited for that server. The old rules stay, for the day that the server is back.
func (s *Setup) Restate(m Moved) error {
	patchbay, err := s.patchbayEntry()
	if err != nil {
		return err
	}
	to := destination{Moved: m, patchbay: patchbay}
	// Where two rules would set the same member, the later one has to win.
	for _, rule := range slices.Backward(m.Entry.permissions) {
		if rule.restate == nil || rule.source.managed {
			continue
		}
		for _, a := range rule.restate(to) {
			// In the user's entry, what one project allows would be allowed in all.
			isWidened := a.inEntry && rule.verdict == allow && m.Entry.project != patchbay.project && m.Entry.project != "" && m.IsEverywhere
			if isWidened {
				continue
			}
			err := s.add(a)
			if err != nil {
				return err
			}
		}
	}
	mustName := patchbay.dialect.mustNameProject
	if mustName != nil && mustName(&m.Entry.Server) && patchbay.project == "" {
		err := s.add(to.newEntryMember([]string{"env", ProjectVariable}, encode(config.WorkspaceFolder)))
		if err != nil {
			return err
		}
	}
	return s.extendTimeout(patchbay, time.Duration(m.Entry.Server.Timeout))
}

func (s *Setup) add(a addition) error {
	d, err := s.draftOf(a.File)
	if err != nil {
		return err
	}
	isNew, err := d.add(&a)
	if isNew && !a.inEntry {
		s.step.Additions = append(s.step.Additions, a)
	}
	return err
}

func (s *Setup) draftOf(path string) (*draft, error) {
	for _, d := range s.drafts() {
		if d.file.Path == path {
			return d, nil
		}
	}
	d, err := openDraft(File{Path: path, machine: s.target.file.machine})
	if err == nil {
		s.others = append(s.others, d)
	}
	return d, err
}

// drafts returns the target last. The rules are saved before it, so that a
// crash never leaves a tool under a name that has none.
func (s *Setup) drafts() []*draft { return append(slices.Clone(s.others), s.target) }

// extendTimeout keeps the client from giving up on a call that a server is allowed to take.
func (s *Setup) extendTimeout(patchbay Entry, needed time.Duration) error {
	setting := patchbay.dialect.callTimeout
	allowed := cmp.Or(time.Duration(patchbay.Server.Timeout), setting.standard)
	if allowed == 0 || needed <= allowed {
		return nil
	}
	path := append(slices.Clone(patchbay.path), setting.key)
	if patchbay.dialect.Name == opencode.Name && patchbay.path[1] == "servers" {
		path = append(path, "request") // OpenCode 2 has an object there.
	}
	units := math.Ceil(float64(needed) / float64(setting.unit))
	return s.target.set(path, jsontext.Value(fmt.Sprintf("%.0f", units)))
}

// AllowsTools reports whether the client calls some of the entry's tools without
// asking because a rule names them.
func (e *Entry) AllowsTools() bool {
	return slices.ContainsFunc(e.permissions, func(rule permission) bool {
		return rule.verdict == allow && rule.restate != nil && !rule.general && !rule.conditional
	})
}

// CanPrune reports whether an entry stands in the target.
func (s *Setup) CanPrune(e Entry) bool { return e.File.Path == s.target.file.Path }

// Prune takes one of the target's entries out.
func (s *Setup) Prune(e Entry) error {
	s.step.Pruned = append(s.step.Pruned, e.path)
	return s.target.remove(e.path)
}

// Changed lists the files that saving would change.
func (s *Setup) Changed() []string {
	var paths []string
	for _, d := range s.drafts() {
		if d.isChanged() {
			paths = append(paths, d.file.Path)
		}
	}
	return paths
}

// Diff returns the changes as a unified diff, without keys.
func (s *Setup) Diff() string {
	diff := ""
	for _, d := range s.drafts() {
		diff += d.diff()
	}
	return diff
}

// Save writes the files that have changed. It returns the path of the target's
// backup, if there was a file to back up. A file of rules only gains lines, and gets none.
func (s *Setup) Save() (backup string, err error) {
	changed := slices.DeleteFunc(s.drafts(), func(d *draft) bool { return !d.isChanged() })
	for _, d := range changed {
		err = errors.Join(err, d.checkUntouched())
	}
	if err == nil && s.target.isChanged() {
		backup, err = s.target.backUp()
	}
	if err != nil {
		return "", err
	}
	// The journal always has at least what the files have had done to them.
	if len(changed) > 0 && !s.journal.isUndone {
		s.step.Backup, s.step.Before, s.step.After = backup, digestOfBytes(s.target.original), digestOfBytes(s.target.stored())
		err = s.journal.append(s.step)
	}
	for _, d := range changed {
		if err == nil {
			err = d.save()
		}
	}
	if err == nil && s.journal.isUndone {
		err = s.journal.delete()
	}
	return backup, err
}

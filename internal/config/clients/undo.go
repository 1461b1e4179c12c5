package clients

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// A journal is the record of what was done to set one file up. It holds no
// keys: a pruned entry is found again in the backup that was made before.
type journal struct {
	Steps []journalStep `json:"steps"`

	path     string
	isUndone bool
}

// A journalStep is what one saved Setup did.
type journalStep struct {
	// Backup is a copy of the target from before the step, if the step changed it.
	Backup string `json:"backup,omitempty"`
	// Before and After are digests of the target's content.
	Before    string     `json:"before"`
	After     string     `json:"after"`
	Pruned    [][]string `json:"pruned,omitempty"`
	Additions []addition `json:"additions,omitempty"`
}

func readJournal(dir, target string) (*journal, error) {
	j := &journal{path: filepath.Join(dir, digestOfBytes([]byte(target))+".json")}
	data, err := os.ReadFile(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil
	}
	if err == nil {
		err = json.Unmarshal(data, j)
	}
	if err != nil {
		return nil, fmt.Errorf("%s, the record of what was changed in %s, cannot be read: %w", j.path, target, err)
	}
	return j, nil
}

func (j *journal) append(step journalStep) error {
	j.Steps = append(j.Steps, step)
	err := os.MkdirAll(filepath.Dir(j.path), 0o700)
	if err != nil {
		return err
	}
	return textfile.Write(j.path, encode(j), 0o600)
}

func (j *journal) delete() error {
	err := os.Remove(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Undone says what became of the entries that had been pruned.
type Undone struct {
	Restored []string
	// Lost has a sentence for each entry that could not be put back.
	Lost []string
}

// Undo takes Patchbay out, with the rules that were added for it, and puts back
// the entries that were pruned. What the user has changed since then stays.
func (s *Setup) Undo() (Undone, error) {
	var undone Undone
	s.journal.isUndone = true
	for _, step := range slices.Backward(s.journal.Steps) {
		err := s.undoStep(step, &undone)
		if err != nil {
			return undone, err
		}
	}
	return undone, s.target.removePatchbay()
}

func (s *Setup) undoStep(step journalStep, undone *Undone) error {
	backup, backupErr := readFile(step.Backup)
	before, _ := textfile.Decode(backup)
	// If nobody has touched the target since, the backup has it to the last byte.
	isExact := backupErr == nil && digestOfBytes(backup) == step.Before && digestOfBytes(s.target.stored()) == step.After
	for _, path := range step.Pruned {
		name, err := path[len(path)-1], backupErr
		if valueAt(s.target.document, path...) != nil {
			continue // The user has put one of this name back.
		}
		if err == nil && !isExact {
			err = s.target.restore(path, before)
		}
		if err != nil {
			undone.Lost = append(undone.Lost, fmt.Sprintf("%s could not be put back from its backup, but Patchbay still has it: %v", name, err))
			continue
		}
		undone.Restored = append(undone.Restored, name)
	}
	for _, a := range slices.Backward(step.Additions) {
		if !exists(a.File) {
			continue
		}
		d, err := s.draftOf(a.File)
		if err == nil {
			err = d.takeBack(a)
		}
		if err != nil {
			return err
		}
	}
	if isExact {
		return s.target.update(before, nil)
	}
	return nil
}

// restore copies the entry at a path from an earlier text of the file.
func (d *draft) restore(path []string, earlier []byte) error {
	document, err := parseDocument(d.file.Path, earlier)
	if err != nil {
		return err
	}
	entry := valueAt(document, path...)
	switch {
	case entry == nil:
		return errors.New("the backup no longer has it")
	case isTOML(d.file.Path):
		return d.set(path, entry)
	}
	return d.update(copyMember(d.text, earlier, path))
}

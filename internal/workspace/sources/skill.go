package sources

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"
)

// The Agent Skills format's limits, in characters.
const (
	maxSkillName        = 64
	maxSkillDescription = 1024
)

// readSkills reads each NAME/SKILL.md in a folder.
func (s *scan) readSkills(dir string) {
	target, err := s.probe(dir)
	if err != nil {
		return
	}
	entries, err := os.ReadDir(target)
	if err != nil {
		return
	}
	s.listed[target] = true
	for _, e := range entries {
		if !e.Type().IsRegular() {
			s.readSkill(filepath.Join(dir, e.Name(), skillFile))
		}
	}
}

func (s *scan) readSkill(name string) {
	r, text, ok := s.read(Skill, name)
	if !ok {
		return
	}
	r.Name = filepath.Base(filepath.Dir(r.Source))
	if r.Status == OK {
		if err := r.parseSkill(text); err != nil {
			r.fail(Invalid, "%v", err)
		}
	}
	s.found = append(s.found, r)
}

// parseSkill fills in a skill from its file. The folder names a skill whose
// front matter does not.
func (r *Resource) parseSkill(text string) error {
	meta, body, err := splitFrontMatter(text)
	if err != nil {
		return err
	}
	name := cmp.Or(strings.TrimSpace(meta["name"]), r.Name)
	if utf8.RuneCountInString(name) > maxSkillName || strings.ContainsAny(name, "/\\\n") {
		return fmt.Errorf("its name must be at most %d characters, on one line and without slashes", maxSkillName)
	}
	description := strings.Join(strings.Fields(meta["description"]), " ")
	if description == "" {
		return errors.New(`its front matter needs a "description:" that says when to use the skill`)
	}
	r.Name = strings.ToValidUTF8(name, "\uFFFD")
	r.Description = fmt.Sprintf("%.*s", maxSkillDescription, strings.ToValidUTF8(description, "\uFFFD"))
	r.Content = body
	return nil
}

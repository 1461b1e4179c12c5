package sources

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The Agent Skills format's limits, in characters.
const (
	maxSkillName        = 64
	maxSkillDescription = 1024
)

// readSkills reads each SKILL.md in and below a folder. A folder without one is a group of skills.
func (s *scan) readSkills(root string) {
	s.descend(root, func(dir string, entries []os.DirEntry) bool {
		isSkill := slices.ContainsFunc(entries, func(e os.DirEntry) bool { return strings.EqualFold(e.Name(), skillFile) })
		s.readSkill(filepath.Join(dir, skillFile))
		// What lies below a skill are its support files, examples of skills among them.
		return !isSkill || dir == root
	})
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
		} else if !s.codexMayChoose(filepath.Dir(r.target)) {
			r.Trigger = Manual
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
	name, nameErr := meta.text("name")
	description, descriptionErr := meta.text("description")
	if err := cmp.Or(nameErr, descriptionErr); err != nil {
		return err
	}
	r.Trigger = ByDescription
	if meta.isTrue("disable-model-invocation") {
		r.Trigger = Manual
	}
	name = cmp.Or(name, r.Name)
	if utf8.RuneCountInString(name) > maxSkillName || strings.ContainsAny(name, "/\\\n") {
		return fmt.Errorf("its name must be at most %d characters, on one line and without slashes", maxSkillName)
	}
	description = strings.Join(strings.Fields(description), " ")
	if description == "" && r.Trigger != Manual {
		return errors.New(`its front matter needs a "description:" that says when to use the skill`)
	}
	r.Name = strings.ToValidUTF8(name, "\uFFFD")
	r.Description = fmt.Sprintf("%.*s", maxSkillDescription, strings.ToValidUTF8(description, "\uFFFD"))
	r.hasFrontMatter = true
	if r.Size <= MaxResourceBytes {
		r.Content = body
	}
	return nil
}

// codexMayChoose reports whether a skill's settings for Codex let a model choose the skill.
func (s *scan) codexMayChoose(skillDir string) bool {
	var settings struct {
		Policy struct {
			AllowImplicitInvocation bool `yaml:"allow_implicit_invocation"`
		}
	}
	settings.Policy.AllowImplicitInvocation = true
	name := filepath.Join(skillDir, "agents", "openai.yaml")
	s.depend(name)
	if text, _, err := readText(os.OpenFile, name, MaxResourceBytes); err == nil {
		_ = yaml.Unmarshal([]byte(text), &settings) // Codex ignores a faulty file too.
	}
	return settings.Policy.AllowImplicitInvocation
}

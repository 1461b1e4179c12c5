package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-envparse"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// maxEnvFileSize is more than any system lets a process have as its environment.
const maxEnvFileSize = 4 << 20

// WithEnvFile returns an expanded entry with the variables of its EnvFile added
// to Env, where the entry's own win. A relative path starts at the entry's Cwd.
// The errors never quote the file, which holds keys.
func (s *Server) WithEnvFile() (Server, error) {
	out := *s
	if s.EnvFile == "" {
		return out, nil
	}
	path := s.EnvFile
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Cwd, path)
	}
	variables, err := readEnvFile(path)
	if err != nil {
		return out, fmt.Errorf("its envFile cannot be read: %w", err)
	}
	out.EnvFile, out.Env = "", variables
	maps.Copy(out.Env, s.Env)
	return out, nil
}

func readEnvFile(path string) (map[string]Text, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxEnvFileSize {
		return nil, fmt.Errorf("%s is not a plain file of up to %s", path, Size(maxEnvFileSize))
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ParseEnv(path, data)
}

// ParseEnv reads the variables of a .env file. Its errors name the source, and never quote it.
func ParseEnv(source string, data []byte) (map[string]Text, error) {
	text, _ := textfile.Decode(data)
	variables, err := envparse.Parse(bytes.NewReader(normalizeLines(text)))
	if failure, ok := errors.AsType[*envparse.ParseError](err); ok {
		return nil, fmt.Errorf(`%s:%d: write NAME=value on one line, with any quotes closed and \n for a line break`, source, failure.Line)
	}
	values := make(map[string]Text, len(variables))
	for name, value := range variables {
		values[name] = Text(value)
	}
	return values, err
}

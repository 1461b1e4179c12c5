package config

import (
	"maps"
	"slices"
	"strings"
)

// A Variable is one ${NAME} or ${NAME:-fallback}.
type Variable struct {
	Name     string
	Fallback string
	Optional bool
}

// Substitute replaces each variable in text with what value returns for it.
// ${env:NAME} is read as ${NAME}, and $${NAME} stands for the text ${NAME}.
// Anything else in braces, such as a shell's ${1} or ${X%.y}, is left as it is.
// Values are not searched for variables.
func Substitute(text string, value func(Variable) string) string {
	var out strings.Builder
	for {
		before, rest, opened := strings.Cut(text, "${")
		inside, after, closed := strings.Cut(rest, "}")
		if !opened || !closed {
			return out.String() + text
		}
		out.WriteString(before)
		name, fallback, optional := strings.Cut(inside, ":-")
		name = strings.TrimPrefix(name, "env:")
		switch {
		case !isName(name):
			out.WriteString("${")
			text = rest
		case strings.HasSuffix(before, "$"):
			out.WriteString("{" + inside + "}")
			text = after
		default:
			out.WriteString(value(Variable{Name: name, Fallback: fallback, Optional: optional}))
			text = after
		}
	}
}

// isName reports whether text can name a variable of the environment.
func isName(text string) bool {
	for i, r := range text {
		allowed := r == '_' || isLetter(r) || i > 0 && isDigit(r)
		if !allowed {
			return false
		}
	}
	return text != ""
}

// Variables returns every use of a variable in the entry.
func (s *Server) Variables() []Variable {
	return variablesIn(append(s.credentialTexts(), Text(s.Command), Text(s.Cwd), Text(s.EnvFile)))
}

// credentialTexts returns the parts of the entry that may hold a credential.
func (s *Server) credentialTexts() []Text {
	return slices.Concat(
		s.Args,
		[]Text{Text(s.URL), Text(s.HeadersCommand), s.OAuth.ClientID, s.OAuth.ClientSecret},
		slices.Collect(maps.Values(s.Env)),
		slices.Collect(maps.Values(s.Headers)),
	)
}

func variablesIn(texts []Text) []Variable {
	var variables []Variable
	for _, text := range texts {
		Substitute(string(text), func(v Variable) string {
			variables = append(variables, v)
			return ""
		})
	}
	return variables
}

// VariableName turns a server's or a field's name into its part of a
// credential variable: upper case, with underscores for hyphens.
func VariableName(name string) string {
	return strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// IsFieldName reports whether a credential field can have a name.
func IsFieldName(name string) bool {
	return isName(strings.ReplaceAll(name, "-", "_")) && name[0] != '-' && name[0] != '_'
}

// credentialField returns the field that a variable stands for, if it is one of
// the named server's credentials.
func credentialField(server string, v Variable) (string, bool) {
	field, ok := strings.CutPrefix(v.Name, "MCP_"+VariableName(server)+"_")
	return field, ok && field != ""
}

// A Credential is a field that an entry takes from its caller.
type Credential struct {
	// Field is the part of the variable after MCP_<SERVER>_.
	Field    string
	Optional bool
}

// Credentials lists the fields that the named server's entry uses, by name.
func (s *Server) Credentials(name string) []Credential {
	required := map[string]bool{}
	for _, v := range variablesIn(s.credentialTexts()) {
		if field, ok := credentialField(name, v); ok {
			required[field] = required[field] || !v.Optional
		}
	}
	var credentials []Credential
	for _, field := range slices.Sorted(maps.Keys(required)) {
		credentials = append(credentials, Credential{Field: field, Optional: !required[field]})
	}
	return credentials
}

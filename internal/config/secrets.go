package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// minKeyLength is the length from which a word is no longer a setting.
const minKeyLength = 20

// Secrets returns the values in an entry that may be secret, going by their
// names and their looks. It errs towards too many, since they are only hidden.
func (s *Server) Secrets() (values []string) {
	for _, found := range s.findSecrets() {
		values = append(values, found.value)
	}
	return values
}

// Keys returns the secrets, of an entry and of the credential fields in it, that
// are long words and are named as secrets. It errs towards too few, since they
// are taken out of text that models rely on.
func (s *Server) Keys(fields map[string]string) (values []string) {
	all := s.findSecrets()
	for name, value := range fields {
		all.addIfSecret(name, value)
	}
	for _, found := range all {
		if found.hasSecretName && len(found.value) >= minKeyLength && !strings.Contains(found.value, " ") {
			values = append(values, found.value)
		}
	}
	return values
}

func (s *Server) findSecrets() (found secrets) {
	for name, value := range s.Env {
		if !slices.Contains(DesktopVariables, name) {
			found.addIfSecret(name, string(value))
		}
	}
	for name, value := range s.Headers {
		if !slices.Contains([]string{"accept", "content-type", "user-agent"}, strings.ToLower(name)) {
			found.addIfSecret("key", string(value))
		}
	}
	found.addFromArguments(s.Args)
	for word := range strings.FieldsSeq(s.HeadersCommand) {
		found.addFromArguments([]Text{Text(strings.Trim(word, `"'{},`))})
	}
	found.addIfSecret("", s.URL)
	found.addIfSecret("secret", string(s.OAuth.ClientSecret))
	return found
}

type secret struct {
	value string
	// hasSecretName is false for a value that only looks like a secret.
	hasSecretName bool
}

type secrets []secret

// addFromArguments takes an argument's name from the flag before it, or from
// the argument itself if it has the form --key=V, KEY=V or "Key: V".
func (found *secrets) addFromArguments(args []Text) {
	flag := ""
	for _, arg := range args {
		text := string(arg)
		separator := strings.IndexAny(text, "=: ")
		if separator > 0 && !isURL(text) {
			found.addIfSecret(text[:separator], strings.TrimSpace(text[separator+1:]))
		} else if strings.HasPrefix(text, "-") {
			flag = text
			continue
		}
		found.addIfSecret(flag, text)
		flag = ""
	}
}

func (found *secrets) addIfSecret(name, value string) {
	if isURL(value) {
		found.addFromURL(value)
		return
	}
	isVariable := strings.Contains(value, "${")
	isPath := strings.HasPrefix(value, "/") && strings.Count(value, "/") > 1 && !looksRandom(value[strings.LastIndex(value, "/")+1:])
	named := mentionsSecret(name)
	if isVariable || isPath || !named && !looksRandom(value) {
		return
	}
	*found = append(*found, secret{value: value, hasSecretName: named})
	// A server that refuses "Bearer TOKEN" may quote the token alone.
	scheme, token, hasScheme := strings.Cut(value, " ")
	if hasScheme && !strings.ContainsFunc(scheme, unicode.IsDigit) {
		*found = append(*found, secret{value: token, hasSecretName: named})
	}
}

// addFromURL looks at the user, the query and the path of a valid URL.
func (found *secrets) addFromURL(text string) {
	u, _ := url.Parse(text)
	if password, ok := u.User.Password(); ok {
		*found = append(*found, secret{value: password, hasSecretName: true})
	} else if u.User != nil {
		*found = append(*found, secret{value: u.User.Username()})
	}
	for name, values := range u.Query() {
		for _, value := range values {
			found.addIfSecret(name, value)
		}
	}
	for segment := range strings.SplitSeq(u.Path, "/") {
		found.addIfSecret("", segment)
	}
}

func isURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Scheme != "" && u.Host != ""
}

var secretWords = []string{"key", "token", "secret", "pass", "auth", "credential", "cookie"}

func mentionsSecret(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, "_pat") || slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) })
}

// looksRandom reports whether a value is a long word that is unlike a name, a
// path or a package.
func looksRandom(value string) bool {
	if len(value) < 12 || strings.ContainsAny(value, ` /\@{`) || !strings.ContainsFunc(value, unicode.IsLetter) {
		return false
	}
	return strings.ContainsFunc(value, unicode.IsDigit) || strings.ContainsFunc(value[1:], unicode.IsUpper) || mentionsSecret(value)
}

// Audience identifies who receives the credentials of the named server: the
// origin of its URL, or its command line. The arguments count, since to a
// launcher such as npx they are the program. So do an EnvFile, which can make
// the program load other code, and a HeadersCommand. env is as in Values.
//
// The result is stored with the credentials, so its form must not change.
func (s *Server) Audience(name string, env func(string) (string, bool)) string {
	expand := func(text string) string {
		return Substitute(text, func(v Variable) string {
			if _, isCredential := credentialField(name, v); isCredential {
				return "{}"
			}
			value, _ := env(v.Name)
			return cmp.Or(value, v.Fallback)
		})
	}
	audience := origin(expand(s.URL))
	if s.URL == "" {
		audience = s.Command + " #" + digest(fmt.Appendf(nil, "%q %q", expand(s.Command), s.Args))
	}
	if s.EnvFile != "" || s.HeadersCommand != "" {
		audience += " #" + digest(fmt.Appendf(nil, "%q %q", s.EnvFile, s.HeadersCommand))
	}
	return audience
}

// origin returns the scheme and host of an address that need not be a valid URL.
func origin(address string) string {
	scheme, host, _ := strings.Cut(address, "://")
	if end := strings.IndexAny(host, "/?#"); end >= 0 {
		host = host[:end]
	}
	return strings.ToLower(scheme + "://" + host[strings.LastIndex(host, "@")+1:])
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

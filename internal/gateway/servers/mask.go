package servers

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
)

// editTexts returns an entry with edit applied to each text that can hold a secret.
func editTexts(entry config.Server, edit func(string) string) config.Server {
	editValues := func(values map[string]config.Text) map[string]config.Text {
		values = maps.Clone(values)
		for name, value := range values {
			values[name] = config.Text(edit(string(value)))
		}
		return values
	}
	entry.Command = edit(entry.Command)
	entry.Args = slices.Clone(entry.Args)
	for i, arg := range entry.Args {
		entry.Args[i] = config.Text(edit(string(arg)))
	}
	entry.Env = editValues(entry.Env)
	entry.URL = edit(entry.URL)
	entry.Headers = editValues(entry.Headers)
	entry.HeadersCommand = edit(entry.HeadersCommand)
	entry.OAuth.ClientSecret = config.Text(edit(string(entry.OAuth.ClientSecret)))
	return entry
}

// A mask stands for one secret of an entry, as in "[redacted:3f9a12c4]". Its tag
// lets an admin send it back anywhere in the entry, and have the secret kept.
var maskPattern = regexp.MustCompile(`\[redacted(:[0-9a-f]{8})?\]`)

// entryMasks has the secrets of one entry, by their masks.
type entryMasks map[string]string

// masksOf finds an entry's secrets. The tags are salted with the server's id,
// so that one says nothing about a secret that is easy to guess.
func masksOf(serverID string, entry config.Server) entryMasks {
	masks := entryMasks{}
	for _, secret := range clients.Secrets(entry) {
		if slices.Contains([]string{"", "0", "1", "true", "false"}, strings.ToLower(secret)) {
			continue
		}
		for _, written := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret)} {
			masks[fmt.Sprintf("[redacted:%.4x]", sha256.Sum256([]byte(serverID+written)))] = written
		}
	}
	return masks
}

// hide returns the entry with a mask in place of each secret.
func (masks entryMasks) hide(entry config.Server) config.Server {
	if len(masks) == 0 {
		return entry
	}
	maskOf := map[string]string{}
	for mask, secret := range masks {
		maskOf[secret] = mask
	}
	// The longest come first, so that a secret within another does not leave the rest of that one showing.
	secrets := slices.SortedFunc(maps.Keys(maskOf), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	var patterns []string
	for _, secret := range secrets {
		pattern := regexp.QuoteMeta(strings.ToValidUTF8(secret, "\uFFFD"))
		if len(secret) < redact.MinLength { // So short a value is hidden only where it is not part of a word.
			pattern = wordBoundary(secret[0]) + pattern + wordBoundary(secret[len(secret)-1])
		}
		patterns = append(patterns, pattern)
	}
	anySecret := regexp.MustCompile(strings.Join(patterns, "|"))
	return editTexts(entry, func(text string) string {
		return anySecret.ReplaceAllStringFunc(text, func(secret string) string { return cmp.Or(maskOf[secret], redact.Mark) })
	})
}

// wordBoundary returns the pattern that keeps a match from going on with a word at this end of it.
func wordBoundary(end byte) string {
	if 'a' <= end|0x20 && end|0x20 <= 'z' || '0' <= end && end <= '9' {
		return `\b`
	}
	return ""
}

// restore returns an edited entry with each mask replaced by its secret. It
// refuses any other mask, which the server would otherwise be given as its key.
func (masks entryMasks) restore(entry config.Server) (restored config.Server, err error) {
	restored = editTexts(entry, func(text string) string {
		return maskPattern.ReplaceAllStringFunc(text, func(mask string) string {
			secret, isKnown := masks[mask]
			if !isKnown {
				err = fault.Invalid.Errorf("%s stands for no secret that the entry has now; read the entry again, or write the value itself", mask)
			}
			return secret
		})
	})
	return restored, err
}

// plainText matches what cannot be a secret: a flag, or a variable without a
// default, alone or after an authorization scheme or a flag.
var plainText = regexp.MustCompile(`^(-[a-zA-Z]|--[a-z-]{0,30}|(Bearer |Basic |--[a-z-]{1,30}=)?\$\{\w+(:-)?\})?$`)

// hideValues returns the shape of an entry, for someone who may not change it.
// No rule can tell every secret by its looks, so only the program, the URL's
// origin, names, flags and variables are left.
func hideValues(entry config.Server) config.Server {
	hidden := editTexts(entry, func(text string) string {
		if plainText.MatchString(text) {
			return text
		}
		return redact.Mark
	})
	if !strings.ContainsAny(entry.Command, " =") {
		hidden.Command = entry.Command
	}
	if address, err := url.Parse(entry.URL); err == nil && address.Host != "" {
		hidden.URL = address.Scheme + "://" + address.Host
		if strings.TrimSuffix(entry.URL, "/") != hidden.URL {
			hidden.URL += "/" + redact.Mark
		}
	}
	return hidden
}

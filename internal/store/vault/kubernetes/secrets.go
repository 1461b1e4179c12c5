// Package kubernetes keeps the vault's sealed records in Kubernetes Secrets: one
// for each user and subject, with an entry for each kind of record.
package kubernetes

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/kube"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
)

const (
	// As labels these hold a hash to select by, and as annotations the id itself.
	subjectKey = "patchbay/subject"
	userKey    = "patchbay/user"

	entryPrefix = "record."
	maxTries    = 20
)

// Secrets implements vault.Backend.
type Secrets struct{ Client *kube.Client }

type secret struct {
	Metadata kube.Metadata     `json:"metadata"`
	Data     map[string][]byte `json:"data"`
}

// digest makes a valid name or label of any ids.
func digest(ids ...string) string {
	return fmt.Sprintf("%.20x", sha256.Sum256(fmt.Appendf(nil, "%q", ids)))
}

func name(k vault.Key) string { return "patchbay-" + digest(k.Subject, k.UserID) }

func entry(k vault.Key) string {
	return entryPrefix + base64.RawURLEncoding.EncodeToString([]byte(k.Kind))
}

// read returns a key's Secret, which has no ResourceVersion if it is yet to be created.
func (b Secrets) read(ctx context.Context, k vault.Key) (s secret, err error) {
	err = b.Client.Do(ctx, http.MethodGet, "secrets/"+name(k), nil, &s)
	if errors.Is(err, kube.ErrNotFound) {
		s.Metadata, err = kube.Metadata{
			Name:        name(k),
			Labels:      map[string]string{kube.ManagedBy: "patchbay", subjectKey: digest(k.Subject), userKey: digest(k.UserID)},
			Annotations: map[string]string{subjectKey: k.Subject, userKey: k.UserID},
		}, nil
	}
	if s.Data == nil {
		s.Data = map[string][]byte{}
	}
	return s, err
}

// Secret implements vault.Backend.
func (b Secrets) Secret(ctx context.Context, k vault.Key) ([]byte, error) {
	s, err := b.read(ctx, k)
	sealed, ok := s.Data[entry(k)]
	if err == nil && !ok {
		err = store.ErrNotFound
	}
	return sealed, err
}

// PutSecret implements vault.Backend.
func (b Secrets) PutSecret(ctx context.Context, k vault.Key, sealed []byte) error {
	return b.edit(ctx, k, func(s secret) { s.Data[entry(k)] = sealed })
}

// DeleteSecret implements vault.Backend.
func (b Secrets) DeleteSecret(ctx context.Context, k vault.Key) error {
	return b.edit(ctx, k, func(s secret) { delete(s.Data, entry(k)) })
}

// edit changes a Secret, and starts again if someone else has meanwhile.
func (b Secrets) edit(ctx context.Context, k vault.Key, change func(secret)) error {
	for try := 1; ; try++ {
		s, err := b.read(ctx, k)
		if err != nil {
			return err
		}
		change(s)
		err = b.write(ctx, s)
		lost := errors.Is(err, kube.ErrConflict) || errors.Is(err, kube.ErrNotFound) && s.Metadata.ResourceVersion != ""
		if !lost || try == maxTries || !wake.Sleep(ctx, rand.N(time.Duration(try)*20*time.Millisecond)) {
			return err
		}
	}
}

func (b Secrets) write(ctx context.Context, s secret) error {
	path, version := "secrets/"+s.Metadata.Name, s.Metadata.ResourceVersion
	switch {
	case len(s.Data) == 0 && version == "":
		return nil
	case len(s.Data) == 0:
		return b.Client.Do(ctx, http.MethodDelete, path, map[string]map[string]string{"preconditions": {"resourceVersion": version}}, nil)
	case version == "":
		return b.Client.Do(ctx, http.MethodPost, "secrets", s, nil)
	}
	return b.Client.Do(ctx, http.MethodPut, path, s, nil)
}

// SecretKeys implements vault.Backend.
func (b Secrets) SecretKeys(ctx context.Context, id string) ([]vault.Key, error) {
	if id == "" {
		return b.list(ctx, subjectKey)
	}
	asSubject, err := b.list(ctx, subjectKey+"="+digest(id))
	if err != nil {
		return nil, err
	}
	asUser, err := b.list(ctx, userKey+"="+digest(id)+","+subjectKey+"!="+digest(id))
	return append(asSubject, asUser...), err
}

// list returns the keys of the records in every Secret that a label selector
// matches.
func (b Secrets) list(ctx context.Context, selector string) (keys []vault.Key, err error) {
	for query := (url.Values{"labelSelector": {selector}, "limit": {"500"}}); ; {
		var page struct {
			Metadata struct{ Continue string }
			Items    []secret
		}
		if err := b.Client.Do(ctx, http.MethodGet, "secrets?"+query.Encode(), nil, &page); err != nil {
			return nil, err
		}
		for _, s := range page.Items {
			for name := range s.Data {
				encoded, ours := strings.CutPrefix(name, entryPrefix)
				if kind, err := base64.RawURLEncoding.DecodeString(encoded); ours && err == nil {
					keys = append(keys, vault.Key{Subject: s.Metadata.Annotations[subjectKey], UserID: s.Metadata.Annotations[userKey], Kind: string(kind)})
				}
			}
		}
		query.Set("continue", page.Metadata.Continue)
		if page.Metadata.Continue == "" {
			return keys, nil
		}
	}
}

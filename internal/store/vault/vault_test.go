package vault_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/store/storetest"
	"github.com/patchbay/patchbay/internal/store/vault"
)

var alice = vault.Key{Subject: "srv_1", UserID: "usr_alice"}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func token(value string) vault.Record {
	return vault.Record{Fields: map[string]string{"token": value}}
}

func key(b byte) string { return base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{b}, 32)) }

// filled returns a vault that has a record of Alice's.
func filled(t *testing.T, masterKey string) (*vault.Vault, vault.Options) {
	o := vault.Options{DB: storetest.Open(t), KeyFile: filepath.Join(t.TempDir(), "master.key"), Key: masterKey}
	v := must(vault.Open(t.Context(), o))
	check(v.Put(t.Context(), alice, token("alice-secret")))
	return v, o
}

func wantReadable(t *testing.T, o vault.Options) {
	t.Helper()
	if r := must(must(vault.Open(t.Context(), o)).Get(t.Context(), alice)); r.Fields["token"] != "alice-secret" {
		t.Errorf("the record reads %v", r)
	}
}

func wantRefused(t *testing.T, o vault.Options, text string) {
	t.Helper()
	if _, err := vault.Open(t.Context(), o); err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("Open gave %v, want %q", err, text)
	}
}

func TestResolveAndForget(t *testing.T) {
	ctx := t.Context()
	v, _ := filled(t, "")
	bob := vault.Key{Subject: "srv_1", UserID: "usr_bob"}
	want := func(k vault.Key, value string) {
		t.Helper()
		if r := must(v.Resolve(ctx, k)); r.Fields["token"] != value || r.Exists() != (value != "") {
			t.Errorf("%v resolves to %v, want %q", k, r, value)
		}
	}
	want(bob, "")
	check(v.Put(ctx, vault.Key{Subject: "srv_1"}, token("shared")))
	want(bob, "shared")
	want(alice, "alice-secret")
	check(v.DeleteAllOf(ctx, alice.UserID))
	want(alice, "shared")
	check(v.DeleteAllOf(ctx, "srv_1"))
	want(alice, "")
}

func TestCopiedRecordIsUseless(t *testing.T) {
	v, o := filled(t, "")
	sealed := must(o.DB.Secret(t.Context(), alice))
	if bytes.Contains(sealed, []byte("alice-secret")) {
		t.Error("the row holds the secret in the clear")
	}
	for _, k := range []vault.Key{
		{Subject: "srv_1", UserID: "usr_bob"}, {Subject: "srv_2", UserID: "usr_alice"},
		{Subject: "srv_1"}, {Subject: "srv_1", UserID: "usr_alice", Kind: "oauth"},
	} {
		check(o.DB.PutSecret(t.Context(), k, sealed))
		if _, err := v.Get(t.Context(), k); !errors.Is(err, vault.ErrUnreadable) {
			t.Errorf("as %v: %v", k, err)
		}
	}
}

func TestWrongKeyDestroysNothing(t *testing.T) {
	_, o := filled(t, "")
	right := must(os.ReadFile(o.KeyFile))
	check(os.Remove(o.KeyFile))
	wantRefused(t, o, "is missing")
	if _, err := os.Stat(o.KeyFile); err == nil {
		t.Error("a new key was made beside existing data")
	}
	for text, want := range map[string]string{key(1): "is not the one", "c2hvcnQ=": "32 bytes in base64"} {
		wrong := o
		wrong.Key = text
		wantRefused(t, wrong, want)
	}
	check(os.WriteFile(o.KeyFile, append([]byte("\uFEFF"), append(right, "\r\n"...)...), 0o600))
	wantReadable(t, o)
}

func TestRotateFile(t *testing.T) {
	v, o := filled(t, "")
	oldKey, oldRing := must(os.ReadFile(o.KeyFile)), must(o.DB.Keyring(t.Context()))
	outside := v.Seal([]byte("entry"), "here")
	check(v.Rotate(t.Context()))
	wantReadable(t, o)
	if got := must(v.Unseal(outside, "here")); string(got) != "entry" {
		t.Errorf("sealed data reads %q", got)
	}

	// A crash before the new file took the old one's place.
	check(os.Rename(o.KeyFile, o.KeyFile+".next"))
	check(os.WriteFile(o.KeyFile, oldKey, 0o600))
	wantReadable(t, o)
	wantReadable(t, o)

	// The old key opens nothing, even with a backup of the old ring.
	o.Key = string(oldKey)
	wantRefused(t, o, "is not the one")
	check(o.DB.ReplaceKeyring(t.Context(), must(o.DB.Keyring(t.Context())), oldRing))
	if _, err := must(vault.Open(t.Context(), o)).Get(t.Context(), alice); !errors.Is(err, vault.ErrUnreadable) {
		t.Errorf("under the old ring: %v", err)
	}
}

func TestRotateVariable(t *testing.T) {
	v, o := filled(t, key(1))
	if err := v.Rotate(t.Context()); err == nil || !strings.Contains(err.Error(), vault.OldKeyVariable) {
		t.Errorf("Rotate gave %v", err)
	}
	o.Key, o.OldKey = key(2), key(1)
	wantReadable(t, o)
	o.OldKey = ""
	wantReadable(t, o)
	o.Key = key(1)
	wantRefused(t, o, "is not the one")
}

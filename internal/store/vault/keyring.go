package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"slices"

	"github.com/patchbay/patchbay/internal/base/fault"
)

const keySize = 32

// ErrUnreadable is the error for sealed data that fails authentication.
var ErrUnreadable = fault.Conflict.Errorf("a stored secret is damaged, or was copied from another record; store it again")

// A secretKey is a key for AES-256-GCM.
type secretKey [keySize]byte

func newKey() (k secretKey) {
	rand.Read(k[:])
	return k
}

func (k secretKey) aead() cipher.AEAD {
	block, _ := aes.NewCipher(k[:]) // Only a wrong size fails.
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// A keyring has the data keys, of which the last one seals. The master key
// encrypts only the ring, so that to change it is one write, and whatever a
// rotation has not reached yet stays readable.
type keyring struct {
	keys    []secretKey
	wrapped []byte
}

// withNewKey returns the ring with a new data key, wrapped under master.
func (r *keyring) withNewKey(master secretKey) *keyring {
	next := &keyring{keys: append(slices.Clip(r.keys), newKey())}
	var plain []byte
	for _, k := range next.keys {
		plain = append(plain, k[:]...)
	}
	next.wrapped = master.aead().Seal(nil, nil, plain, []byte("keyring"))
	return next
}

// unwrap returns nil if the ring was not wrapped under master.
func unwrap(wrapped []byte, master secretKey) *keyring {
	plain, err := master.aead().Open(nil, nil, wrapped, []byte("keyring"))
	if err != nil {
		return nil
	}
	r := &keyring{wrapped: wrapped}
	for k := range slices.Chunk(plain, keySize) {
		r.keys = append(r.keys, secretKey(k))
	}
	return r
}

// Seal encrypts data that is kept outside the vault. It opens only under the
// same label, which should name its place.
func (v *Vault) Seal(plain []byte, label string) []byte {
	keys := v.ring.Load().keys
	last := len(keys) - 1
	return keys[last].aead().Seal(binary.AppendUvarint(nil, uint64(last)), nil, plain, []byte(label))
}

// Unseal undoes Seal, or returns ErrUnreadable.
func (v *Vault) Unseal(sealed []byte, label string) ([]byte, error) {
	keys := v.ring.Load().keys
	if i, n := binary.Uvarint(sealed); n > 0 && i < uint64(len(keys)) {
		if plain, err := keys[i].aead().Open(nil, nil, sealed[n:], []byte(label)); err == nil {
			return plain, nil
		}
	}
	return nil, ErrUnreadable
}

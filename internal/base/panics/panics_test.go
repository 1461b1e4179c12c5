package panics

import (
	"errors"
	"io"
	"testing"
)

func TestCatch(t *testing.T) {
	if err := Catch("a test", func() error { return io.EOF }); !errors.Is(err, io.EOF) {
		t.Errorf("an ordinary error became %v", err)
	}
	if err := Catch("a test", func() error { panic("a secret") }); !errors.Is(err, ErrPanicked) {
		t.Errorf("a panic became %v", err)
	}
}

package wire

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// samples have every part of the grammar between them.
var samples = []string{
	`{"a":[1,-0.5e+10,2E-3,true,false,null],"b":{},"a":[]}`,
	" [ { \"k\" :\t\"v\" ,\r\n\"l\" : 0 } , [ ] ] ",
	`"sixteen plain bytes \"\\\/\b\f\n\r\t \u00e9\uD800 é and sixteen more bytes"`,
	`-10.25`, `0`, `""`,
}

func checkAgrees(t *testing.T, data []byte) {
	t.Helper()
	if got, want := Check(slices.Clone(data), depthLimit) == nil, json.Valid(data); got != want {
		t.Fatalf("%q: valid is %t, and %t for encoding/json", data, got, want)
	}
}

func TestCheckAgreesOnEveryEditOfOneByte(t *testing.T) {
	for _, sample := range samples {
		b := []byte(sample)
		for i := range len(b) + 1 {
			before, after := b[:i], b[min(i+1, len(b)):]
			checkAgrees(t, before)
			checkAgrees(t, slices.Concat(before, after))
			for c := range 256 {
				checkAgrees(t, slices.Concat(before, []byte{byte(c)}, after))
				checkAgrees(t, slices.Concat(before, []byte{byte(c)}, b[i:]))
			}
		}
	}
}

func TestCheckDepth(t *testing.T) {
	nested := func(depth int) Raw {
		return Raw(strings.Repeat(`[0,`, depth-1) + `{"[":"{"}` + strings.Repeat(`]`, depth-1))
	}
	for _, c := range []struct {
		depth, limit int
		want         string
	}{
		{3, 3, ""},
		{4, 3, "more than 3 deep"},
		{depthLimit, 1 << 30, ""},
		{depthLimit + 1, 1 << 30, "more than 10000 deep"},
	} {
		if err := Check(nested(c.depth), c.limit); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Message, c.want) {
			t.Errorf("%d deep with a limit of %d: got %v, want %q", c.depth, c.limit, err, c.want)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Fuzz(checkAgrees)
}

package wire

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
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
	if got, want := Check(slices.Clone(data), deepest) == nil, json.Valid(data); got != want {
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
		{deepest, 1 << 30, ""},
		{deepest + 1, 1 << 30, "more than 10000 deep"},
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

func BenchmarkCheck(b *testing.B) {
	for _, c := range []struct {
		name string
		data Raw
	}{
		{"call", Raw(`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"files__read","arguments":{"path":"go.mod"}}}`)},
		{"prose", Quote(strings.Repeat("A line of text, about as long as those of a document.\n", 1000))},
		{"escapes", Quote(strings.Repeat("\t\t\"a\": \"b\",\n", 5000))},
		{"structure", Array(slices.Repeat([]Raw{Raw(samples[0])}, 1000)...)},
	} {
		b.Run(c.name+"/wire", func(b *testing.B) {
			for b.Loop() {
				isValid(c.data)
			}
		})
		b.Run(c.name+"/jsontext", func(b *testing.B) {
			options := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
			for b.Loop() {
				c.data.IsValid(options...)
			}
		})
	}
}

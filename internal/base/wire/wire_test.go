package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
)

func TestAMessageKeepsItsBytes(t *testing.T) {
	const params = `{"z":9007199254740993,"a":{"é":"\u00e9\\","n":1.0e400},"n\u0061me":"x"}`
	m, err := Parse(Raw("{\"params\":"+params+",\n\"id\":\"7\",\"method\":\"m\"}"), 10)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := string(m.Encode()), `{"jsonrpc":"2.0","id":"7","method":"m","params":`+params+"}\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := string(m.Params.With("name", Quote("y")).Without("a").Raw()); got != `{"z":9007199254740993,"n\u0061me":"y"}` {
		t.Errorf("edited to %s", got)
	}
}

func TestPartsAddUpToTheEncoding(t *testing.T) {
	large := `"l":"` + strings.Repeat("x", noCopySize) + `"`
	for _, members := range []string{`"a":1`, large, `"a":1,` + large, large + `,"z":[]`, `"a":1,` + large + "," + large} {
		m := Message{ID: Int(7), Result: Split(Raw("{" + members + "}"))}
		if head, middle, tail := m.EncodeParts(); !bytes.Equal(slices.Concat(head, middle, tail), m.Encode()) {
			t.Errorf("%s…%.20s", head, tail)
		}
	}
}

func TestMessagesThatCouldBeReadInTwoWaysAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"id":1,"method":"a","method":"b"}`:                                       `"method" appears twice`,
		`{"id":1,"method":"a","Method":"b"}`:                                       `"method" appears twice`,
		`{"id":1,"method":"a","param\u017f":{}}`:                                   `"params" appears twice`,
		`{"id":1,"method":"a","params":{"name":"x","n\u0061me":"y"}}`:              `"name" appears twice`,
		`{"id":1,"method":"a","params":{"ARGUMENTS":{}}}`:                          `"arguments" appears twice`,
		`{"id":1,"method":"a","params":{"_meta":{"progresstoken":1}}}`:             `"progressToken" appears twice`,
		`{"id":1,"method":"a","params":[]}`:                                        `params must be an object`,
		`{"id":1,"method":"a","params":{"a":[[[[[[[[[[]]]]]]]]]]}}`:                `limits.jsonDepth`,
		`{"id":1,"method":"a","params":{"arguments":{"name":1,"name":2,"a":NaN}}}`: `not valid JSON`,
		`{"id":1}`: `must be an object with a method`,
	} {
		m, err := Parse(Raw(text), 10)
		if err == nil {
			err = m.CheckRouting()
		}
		if err == nil || !strings.Contains(err.Message, want) || string(m.ID) != "1" {
			t.Errorf("%s: id %s, error %v; want %s", text, m.ID, err, want)
		}
	}
}

func TestAnOversizedLineIsSkippedAndItsIDFound(t *testing.T) {
	filler := strings.Repeat("x", 5000)
	lines := NewLineReader(strings.NewReader(
		`{"id":1,"result":"`+filler+"\"}\n"+
			`{"result":{"id":9,"t":"`+filler+"\"},\"id\":2}\r\n"+
			`{"result":{"t":"`+filler+"\",\"id\":9}}\nlast"), 64, 1000)
	for _, want := range []string{"1", "2", ""} {
		_, err := lines.Next()
		if e, ok := errors.AsType[*TooLargeError](err); !ok || string(e.ID) != want {
			t.Errorf("got %#v, want the id %q", err, want)
		}
	}
	if line, err := lines.Next(); string(line) != "last" {
		t.Errorf("then %q, %v", line, err)
	}
}

func readEvents(r io.Reader, limit int) (events []string) {
	for reader := NewEventReader(r, limit); ; {
		event, err := reader.Next()
		if errors.As(err, new(*TooLargeError)) {
			event.Name = "too large"
		} else if err != nil {
			return events
		}
		events = append(events, event.Name+"="+string(event.Data))
	}
}

func TestEventReader(t *testing.T) {
	const stream = "\uFEFFevent: a\ndata: 1\ndata:2\n\n: comment\nid: 5\ndata:\n\ndata: 123456\ndata: 123456\n\ndata: end"
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		got := readEvents(strings.NewReader(strings.ReplaceAll(stream, "\n", ending)), 10)
		if diff := cmp.Diff([]string{"a=1\n2", "too large=", "=end"}, got); diff != "" {
			t.Errorf("%q: %s", ending, diff)
		}
	}
}

func TestMirrors(t *testing.T) {
	mirrors, err := Mirrors(Raw(`{"properties":{"x-mcp-header":{},"a":{"properties":{"b":{"type":"string","x-mcp-header":"b"}}}}}`))
	if err != nil || len(mirrors) != 1 {
		t.Fatal(mirrors, err)
	}
	arguments := Raw(`{"a":{"b":" 世界"}}`)
	for header, ok := range map[string]bool{EncodeHeader(" 世界"): true, "世界": false, "=?base64?!?=": false} {
		if err := mirrors[0].Check(http.Header{"Mcp-Param-B": {header}}, arguments); (err == nil) != ok {
			t.Errorf("%q: %v", header, err)
		}
	}
	for _, properties := range []string{
		`"a":{"type":"number","x-mcp-header":"A"}`,
		`"a":{"type":"string","x-mcp-header":"A B"}`,
		`"a":{"items":{"type":"string","x-mcp-header":"A"}}`,
		`"a":{"type":"string","x-mcp-header":"A"},"b":{"type":"string","x-mcp-header":"a"}`,
	} {
		if _, err := Mirrors(Raw(`{"properties":{` + properties + `}}`)); err == nil {
			t.Errorf("accepted %s", properties)
		}
	}
}

// FuzzFraming checks the scanner against encoding/json.
func FuzzFraming(f *testing.F) {
	for _, seed := range []string{`{"id":1,"method":"m","params":{"a":"\\\"","b":[1,{"c":null}]}}`, `{"id":"a","error":"x"}`,
		"{\"id\":2,\r\"result\":{ }}\n[1 , \"]\"]\n", `{"`, `{"a":`, `{"id":"`, `"\`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for lines := NewLineReader(bytes.NewReader(data), 16, 200); ; {
			line, err := lines.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			var elements []json.RawMessage
			if json.Unmarshal(line, &elements) == nil && !slices.EqualFunc(elements, slices.Collect(Elements(line)),
				func(a json.RawMessage, b Raw) bool { return bytes.Equal(a, b) }) {
				t.Errorf("the elements of %q differ", line)
			}
			m, refusal := Parse(line, 50)
			if refusal != nil {
				m = &Message{ID: m.ID, Error: refusal}
			}
			out := m.Encode()
			if !json.Valid(out) || bytes.IndexAny(out, "\r\n") != len(out)-1 {
				t.Fatalf("%q became %q", line, out)
			}
			var before, after map[string]json.RawMessage
			if m.Params != nil && (json.Unmarshal(Get(line, "params"), &before) != nil ||
				json.Unmarshal(m.Params.Raw(), &after) != nil || !cmp.Equal(before, after)) {
				t.Errorf("the params of %q became %q", line, m.Params.Raw())
			}
		}
	})
}

// FuzzEventReader checks that how a stream is cut into reads does not matter.
func FuzzEventReader(f *testing.F) {
	for _, seed := range []string{"data: a\r\n\r\ndata: b\r\r", "event:x\ndata\n\n", "retry: 9\nid\n:\n", "data: " + strings.Repeat("x", 99)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		whole := readEvents(bytes.NewReader(data), 32)
		if diff := cmp.Diff(whole, readEvents(iotest.OneByteReader(bytes.NewReader(data)), 32)); diff != "" {
			t.Error(diff)
		}
	})
}

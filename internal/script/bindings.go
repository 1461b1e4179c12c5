package script

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dop251/goja"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/charmap"
)

// These are the functions that the prelude is given. A script reaches them only through it.

// admit counts a request, and stops the script if that is over a limit.
func (in *interpreter) admit(size int) bool {
	in.requests++
	if in.requests > in.limits.Calls {
		in.stop(errTooManyCalls(in.limits))
	} else if size > in.limits.OutputBytes {
		in.stop(errTooMuchOutput(in.limits))
	}
	return in.stopped.Err() == nil
}

// call queues a call, whose stack trace says where the script made it.
func (in *interpreter) call(name, arguments, stack string, settle goja.Callable) {
	if in.admit(len(name) + len(arguments)) {
		r := report{Kind: reportCall, ID: in.requests, Text: name, Arguments: json.RawMessage(arguments), Line: lineIn(stack)}
		in.queued = append(in.queued, &request{report: r, settle: settle})
	}
}

// search waits for its answer, so that a script may use it with or without await.
func (in *interpreter) search(query string) []string {
	if in.admit(len(query)) {
		in.send(report{Kind: reportSearch, ID: in.requests, Text: query})
	}
	for {
		select {
		case answer := <-in.answers:
			if answer.ID == in.requests {
				return []string{answer.Error, answer.Result}
			}
			in.early = append(in.early, answer)
		case <-in.stopped.Done():
			return []string{"stopped", ""}
		}
	}
}

func (in *interpreter) print(line string) {
	if in.printed += len(line) + len("\n"); in.printed > in.limits.OutputBytes {
		in.stop(errTooMuchOutput(in.limits))
		return
	}
	in.send(report{Kind: reportLog, Text: line})
}

func (in *interpreter) sleep(milliseconds int64, callback goja.Callable) {
	in.sleeping++
	time.AfterFunc(time.Duration(min(milliseconds, math.MaxInt32))*time.Millisecond, func() { in.timers <- callback })
}

// atob decodes base64 as browsers do, into a string that has one character for each byte.
// Tools give files and images in base64.
func atob(encoded string) (string, error) {
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(encoded), ""), "="))
	if err != nil {
		return "", err
	}
	return charmap.ISO8859_1.NewDecoder().String(string(data))
}

// btoa is the reverse of atob.
func btoa(text string) (string, error) {
	data, err := charmap.ISO8859_1.NewEncoder().Bytes([]byte(text))
	if err != nil {
		return "", errors.New("btoa takes only characters up to U+00FF; for UTF-8, write btoa(unescape(encodeURIComponent(text)))")
	}
	return base64.StdEncoding.EncodeToString(data), nil
}

// maxSafeInteger is the largest integer that a JavaScript number holds exactly.
const maxSafeInteger = 1<<53 - 1

// manyDigits is in any text that has an integer which is too large for a number.
var manyDigits = regexp.MustCompile(`\d{16}`)

// markBigIntegers rewrites JSON so that each integer that a number would round is
// a string of mark and its digits. Other text, valid or not, is returned as it is.
func markBigIntegers(text, mark string) string {
	if !manyDigits.MatchString(text) {
		return text
	}
	var marked strings.Builder
	copied := 0
	decoder := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return marked.String() + text[copied:]
		} else if err != nil {
			return text
		}
		if token.Kind() != '0' || strings.ContainsAny(token.String(), ".eE") {
			continue
		}
		digits, end := token.String(), int(decoder.InputOffset())
		if n, err := strconv.ParseInt(digits, 10, 64); err != nil || n > maxSafeInteger || n < -maxSafeInteger {
			marked.WriteString(text[copied:end-len(digits)] + `"` + mark + digits + `"`)
			copied = end
		}
	}
}

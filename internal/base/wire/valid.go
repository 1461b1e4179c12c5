package wire

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// depthLimit applies whatever the configuration says, because jsontext and Go's
// other decoders refuse anything deeper.
const depthLimit = 10_000

// lenient leaves repeated names and invalid UTF-8 for the two ends to judge.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func isValid(data Raw) bool { return data.IsValid(lenient...) }

// isDeeperThan reports whether objects and arrays nest more than limit deep.
// jsontext has no setting for this. data need not be valid.
func isDeeperThan(data Raw, limit int) bool {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= limit {
		return false // Most messages end here, without the slower loop below.
	}
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			i = skipString(data, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if depth > limit {
			return true
		}
	}
	return false
}

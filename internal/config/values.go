package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Text is a string that may also be written as a number or a boolean.
type Text string

// UnmarshalJSON keeps a number's digits as they were written.
func (t *Text) UnmarshalJSON(data []byte) error {
	switch jsontext.Value(data).Kind() {
	case '"', 'n':
		return json.Unmarshal(data, (*string)(t))
	case '{', '[':
		return errors.New("must be a string, a number or a boolean")
	}
	*t = Text(data)
	return nil
}

// A Switch is a boolean that may also be written in quotes.
type Switch bool

// UnmarshalJSON reads true, false, "true" or "false".
func (s *Switch) UnmarshalJSON(data []byte) error {
	on, err := strconv.ParseBool(strings.Trim(string(data), `"`))
	if err != nil && string(data) != "null" {
		return errors.New("must be true or false")
	}
	*s = Switch(on)
	return nil
}

// A Duration is written as "90s", "10m" or "30d".
type Duration time.Duration

// ParseDuration reads a duration. Other clients write a bare number, some for
// seconds and some for milliseconds: up to 3600 it is taken as seconds.
func ParseDuration(text string) (Duration, error) {
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	number, days := strings.CutSuffix(text, "d")
	n, notNumber := strconv.ParseFloat(number, 64)
	if notNumber == nil && n < 1e10 {
		unit := time.Second
		if days {
			unit = 24 * time.Hour
		} else if n > 3600 {
			unit = time.Millisecond
		}
		d, err = time.Duration(n*float64(unit)), nil
	}
	if err != nil || d < 0 {
		return 0, fmt.Errorf(`%q is not a duration such as "90s", "10m" or "30d"`, text)
	}
	return Duration(d), nil
}

// UnmarshalJSON reads a string or a number as ParseDuration does.
func (d *Duration) UnmarshalJSON(data []byte) error {
	var text Text
	err := text.UnmarshalJSON(data)
	if err == nil && text != "" {
		*d, err = ParseDuration(string(text))
	}
	return err
}

// MarshalText writes the form that UnmarshalJSON reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (d Duration) String() string { return time.Duration(d).String() }

// A Size is a number of bytes, written as 65536, "64KiB" or "1 GB".
type Size int

// UnmarshalJSON reads a number or a string with a unit.
func (s *Size) UnmarshalJSON(data []byte) error {
	var text Text
	err := text.UnmarshalJSON(data)
	if err != nil || text == "" {
		return err
	}
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt {
		return fmt.Errorf(`%q is not a size such as 65536 or "64MiB"`, text)
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

// A NameList is a list of strings that may also be written as one string, as
// clients' settings allow. It is nil only if it was absent or null.
type NameList []string

// UnmarshalJSON reads an array of strings, or one string, without the spaces around each.
func (l *NameList) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	err := json.Unmarshal(data, (*[]string)(l), jsontext.AllowInvalidUTF8(true))
	for i, name := range *l {
		(*l)[i] = strings.TrimSpace(name)
	}
	return err
}

package config

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// ParseTimeRange reads the two ends of a range, of which either may be empty. Each
// is a date in UTC, an RFC 3339 time, or a duration before now, such as 7d. The
// range ends just before the returned until, which for a date is the next midnight.
func ParseTimeRange(sinceText, untilText string) (since, until time.Time, err error) {
	if since, err = parseMoment("since", sinceText, 0); err != nil {
		return since, until, err
	}
	if until, err = parseMoment("until", untilText, 24*time.Hour); err != nil {
		return since, until, err
	}
	if !until.IsZero() && !since.Before(until) {
		return since, until, errors.New("since must be before until")
	}
	return since, until, nil
}

// parseMoment adds intoDay to a date that has no time.
func parseMoment(name, text string, intoDay time.Duration) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, nil
	}
	if date, err := time.Parse(time.DateOnly, text); err == nil {
		return date.Add(intoDay), nil
	}
	if moment, err := time.Parse(time.RFC3339, text); err == nil {
		return moment, nil
	}
	// A bare number would pass for seconds, and is more likely a year.
	if age, err := ParseDuration(text); err == nil && unicode.IsLetter(rune(text[len(text)-1])) {
		return time.Now().Add(-time.Duration(age)), nil
	}
	return time.Time{}, fmt.Errorf("%s must be like 2026-03-31, 2026-03-31T09:00:00Z or 7d, and not %.40q", name, text)
}

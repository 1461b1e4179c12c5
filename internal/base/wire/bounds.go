package wire

// Bytes that only pass through cost their own size. What is split or decoded
// costs up to a hundred bytes a value, however short the value is, so the number
// of values there is bounded.
const (
	// MaxBatch bounds the messages of one batch, which revision 2025-03-26 allows.
	MaxBatch = 256
	// maxMembers bounds the members of a message, and of its params or result.
	maxMembers = 1000
	// MaxValues bounds the values in a part of a message that Patchbay itself reads.
	MaxValues = 100_000
)

// splitBounded appends an object's members to dst, and reports whether there were at most maxMembers.
func splitBounded(dst Object, raw Raw) (_ Object, ok bool) {
	for m := range members(raw) {
		if len(dst) == maxMembers {
			return dst, false
		}
		dst = append(dst, m)
	}
	return dst, true
}

// splitBody splits the params or the result of a message.
func splitBody(raw Raw) (Object, *Error) {
	if raw.Kind() != '{' {
		return nil, nil
	}
	var room [8]Member
	body, ok := splitBounded(room[:0], raw)
	if !ok {
		return nil, tooManyMembers()
	}
	if len(raw) > MaxValues {
		if err := CheckValues("_meta", body.Get("_meta")); err != nil {
			return nil, err
		}
	}
	return append(Object{}, body...), nil
}

func tooManyMembers() *Error {
	return Errorf(CodeInvalidRequest, "the message, or its params or result, has more than %d members", maxMembers)
}

// CheckValues refuses JSON that has more than MaxValues values at all depths
// together. name says which part of a message it is.
func CheckValues(name string, raw Raw) *Error {
	if len(raw) <= MaxValues {
		return nil
	}
	values := 0
	for i := 0; i < len(raw); i++ {
		switch raw[i] {
		case '"':
			i = skipString(raw, i) - 1
		case ',', '[', '{':
			values++
			if values > MaxValues {
				return tooManyValues(name)
			}
		}
	}
	return nil
}

// CheckMembers is CheckValues for an object of which only the members are read, and not their insides.
func CheckMembers(name string, raw Raw) *Error {
	if len(raw) <= MaxValues {
		return nil
	}
	count := 0
	for range members(raw) {
		count++
		if count > MaxValues {
			return tooManyValues(name)
		}
	}
	return nil
}

func tooManyValues(name string) *Error {
	return Errorf(CodeInvalidParams, "there are more than %d values in %s, which is more than Patchbay reads", MaxValues, name)
}

package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/operation"
)

func TestPagesFollowEachOther(t *testing.T) {
	items := []string{"a", "b", "c", "d", "e"}
	key := func(item string) string { return item }
	var got []string
	for paging := (Paging{Limit: 2}); ; {
		part, next, err := page(items, paging, key)
		if err != nil || len(part) > 2 {
			t.Fatalf("a page of %v: %v", part, err)
		}
		got = append(got, part...)
		paging.Cursor = next.NextCursor
		if paging.Cursor == "" {
			break
		}
	}
	if !slices.Equal(got, items) {
		t.Errorf("the pages add up to %v", got)
	}
	if _, _, err := page(items, Paging{Cursor: "gone"}, key); fault.KindOf(err) != fault.Invalid {
		t.Errorf("an unknown cursor: %v", err)
	}
	if none, _, _ := page(nil, Paging{}, key); none == nil {
		t.Error("an empty list would be sent as null")
	}
}

func TestAProblemTellsOnlyWhatWasMarkedAsSafe(t *testing.T) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	for _, c := range []struct {
		err    error
		status int
		detail string
	}{
		{fault.NotFound.Errorf("there is no such thing"), http.StatusNotFound, "there is no such thing"},
		{auth.ErrRevoked, http.StatusUnauthorized, auth.ErrRevoked.Error()},
		{errors.New("open /secret/path"), http.StatusInternalServerError, "the request failed inside Patchbay; its log has the cause"},
	} {
		w := httptest.NewRecorder()
		WriteProblem(w, c.err)
		if w.Code != c.status || wire.String(wire.Get(w.Body.Bytes(), "detail")) != c.detail {
			t.Errorf("%v is answered with %d %s", c.err, w.Code, w.Body)
		}
		if challenged := w.Header().Get("WWW-Authenticate") != ""; challenged != (c.status == http.StatusUnauthorized) {
			t.Errorf("%v has the headers %v", c.err, w.Header())
		}
	}
}

func TestABadRequestIsDescribedWithoutItsValues(t *testing.T) {
	scrubErrors()
	cause := &huma.ErrorDetail{Location: "body.key", Message: "too long", Value: "hush"}
	refusal := huma.NewError(http.StatusUnprocessableEntity, "validation failed", cause)
	encoded, _ := json.Marshal(refusal)
	if refusal.GetStatus() != http.StatusBadRequest || refusal.Error() != "body.key: too long" || bytes.Contains(encoded, []byte("hush")) {
		t.Errorf("the answer is %s", encoded)
	}
}

func TestAnEventIsSentOnlyWhenItReadsDifferently(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var changed wake.Signal
	states := []string{"1", "1", "refused", "2", "2", "1"}
	e := event{name: "e", changed: []*wake.Signal{&changed}, read: func(context.Context, operation.Caller) ([]byte, error) {
		state := states[0]
		states = states[1:]
		if state == "refused" {
			return nil, fault.Forbidden.Errorf("no")
		}
		return []byte(state), nil
	}}
	var sent []string
	send := func(_ string, data any) { sent = append(sent, string(data.(json.RawMessage))) }
	e.follow(ctx, operation.Caller{}, send, func() {
		if len(states) == 0 {
			cancel()
		}
		changed.Broadcast()
	})
	if !slices.Equal(sent, []string{"1", "2", "1"}) {
		t.Errorf("these were sent: %v", sent)
	}
}

func TestTheActivityCursorGoesEitherWay(t *testing.T) {
	backwards := (&activityQuery{After: -1, Cursor: 9, Limit: 5}).filter()
	if backwards.Before != 9 || backwards.After != nil || backwards.Limit != 6 {
		t.Errorf("newest first: %+v", backwards)
	}
	forwards := (&activityQuery{After: 3, Cursor: 9, Limit: 5}).filter()
	if forwards.Before != 0 || *forwards.After != 9 {
		t.Errorf("oldest first: %+v", forwards)
	}
}

package replica

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
)

// closedBody is what a server makes of a request's body once it has begun to answer.
type closedBody struct{ read atomic.Bool }

func (b *closedBody) Read([]byte) (int, error) {
	b.read.Store(true)
	return 0, http.ErrBodyReadAfterClose
}

func TestForwardingReadsNoFurtherThanTheBody(t *testing.T) {
	holder := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	defer holder.Close()
	db := storetest.Open(t)
	if err := db.PutReplica(t.Context(), store.Replica{ID: "rep_holder", URL: holder.URL, AliveUntil: time.Now().Add(time.Hour)}); err != nil {
		t.Fatal(err)
	}
	peers, err := Join(t.Context(), db, "http://127.0.0.1:1", nil)
	if err != nil {
		t.Fatal(err)
	}

	const message = `{"id":1}`
	rest, w := new(closedBody), httptest.NewRecorder()
	r := httptest.NewRequest(http.MethodPost, "/mcp", io.MultiReader(strings.NewReader(message), rest))
	r.ContentLength = int64(len(message))
	if !peers.Forward(w, r, nil, "session.rep_holder") || w.Body.String() != message || rest.read.Load() {
		t.Errorf("the answer is %d %q; read past the body: %v", w.Code, w.Body, rest.read.Load())
	}
}

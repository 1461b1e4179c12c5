package endpoint

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestASlowAnswerKeepsItsConnectionAlive(t *testing.T) {
	for wait, want := range map[time.Duration]string{
		time.Second:                   "{}\n",
		5*time.Minute + 1*time.Second: strings.Repeat(": keep-alive\n\n", 29) + "event: message\ndata: {}\n\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			w := httptest.NewRecorder()
			var k keepAliveSender
			go k.run(t.Context())
			out := k.newResponse(w, true, nil)
			time.Sleep(wait)
			out.finish(http.StatusOK, []byte("{}\n"))
			if got := w.Body.String(); got != want {
				t.Errorf("after %s: %q", wait, got)
			}
		})
	}
}

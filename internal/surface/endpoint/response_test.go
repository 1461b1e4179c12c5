package endpoint

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/patchbay/patchbay/internal/gateway/gatewaytest"
)

func TestASlowAnswerKeepsItsConnectionAlive(t *testing.T) {
	gateway := gatewaytest.Start(t, "{}").Gateway
	for wait, want := range map[time.Duration]string{
		time.Second:                   "{}\n",
		5*time.Minute + 1*time.Second: strings.Repeat(": keep-alive\n\n", 29) + "event: message\ndata: {}\n\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			w := httptest.NewRecorder()
			e := &Endpoint{Options: Options{Gateway: gateway}}
			go e.keepAlives.run(t.Context())
			out := e.newResponse(w, true, nil)
			time.Sleep(wait)
			out.finish(http.StatusOK, [][]byte{[]byte("{}\n")})
			if got := w.Body.String(); got != want {
				t.Errorf("after %s: %q", wait, got)
			}
		})
	}
}

// Package duplex joins two connections, so that each carries what the other reads.
package duplex

import (
	"io"
	"sync"
)

// Join copies both ways until either connection ends, and then closes both.
func Join(a, b io.ReadWriteCloser) {
	closeBoth := sync.OnceFunc(func() {
		a.Close()
		b.Close()
	})
	pass := func(to io.Writer, from io.Reader) {
		defer closeBoth()
		_, _ = io.Copy(to, from) // A failure ends the connection just as its end does.
	}
	var copying sync.WaitGroup
	copying.Go(func() { pass(a, b) })
	pass(b, a)
	copying.Wait()
}

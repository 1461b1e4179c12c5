//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page of the dashboard in this `directory`")

// A browser is a headless Chromium that can reach only this machine. A script
// that throws, or breaks the content security policy, fails the test.
type browser struct {
	t    *testing.T
	ctx  context.Context
	base string
}

func newBrowser(t *testing.T, s *site) *browser {
	t.Helper()
	ctx, closeAllocator := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(need(t, "chromium")), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, closeBrowser := chromedp.NewContext(ctx)
	var wg sync.WaitGroup
	t.Cleanup(func() { closeBrowser(); closeAllocator(); wg.Wait() })
	b := &browser{t: t, ctx: ctx, base: s.Base}
	b.do(chromedp.EmulateViewport(1280, 800))
	messages := chromedp.Console(ctx)
	wg.Go(func() {
		for m, err := range messages {
			if err == nil && (m.Type == chromedp.ConsoleException || strings.Contains(m.Text, "Content Security Policy")) {
				t.Errorf("the console says: %s", m.Text)
			}
		}
	})
	return b
}

// signedIn returns a browser that has followed the link of "patchbay open".
func signedIn(t *testing.T, s *site) *browser {
	t.Helper()
	b := newBrowser(t, s)
	b.do(chromedp.Navigate(strings.TrimSpace(s.run("open", "--print"))))
	b.until(`location.pathname == "/"`)
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	succeed(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *browser) eval(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	succeed(b.t, err)
	return text
}

// until waits for an expression to hold. Each %s in it is the next string, quoted.
func (b *browser) until(expression string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		before, after, _ := strings.Cut(expression, "%s")
		expression = before + strings.ReplaceAll(string(wire.Quote(text)), "%", `\x25`) + after
	}
	for deadline := time.Now().Add(daemontest.Patience); ; time.Sleep(25 * time.Millisecond) {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if holds {
			return
		} else if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting until %s (%v); %s shows:\n%s", expression, err, b.eval("location.href"), b.eval("document.body.innerText"))
		}
	}
}

// visit opens a page, and waits until it is following events.
func (b *browser) visit(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base + path))
	path, _, _ = strings.Cut(path, "#") // A dialog that it names takes it off the address.
	b.awaitLive(path)
}

// awaitLive waits for a page whose address starts with path.
func (b *browser) awaitLive(path string) {
	b.t.Helper()
	b.until(`location.href.startsWith(%s) && document.documentElement.dataset.state == "live"`, b.base+path)
}

// see waits until the element with a selector shows some texts.
func (b *browser) see(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(`document.querySelector(%s)?.innerText.includes(%s)`, selector, text)
	}
}

func (b *browser) gone(selector string) {
	b.t.Helper()
	b.until(`!document.querySelector(%s)`, selector)
}

// click presses the visible control with a label, once it takes clicks.
func (b *browser) click(within, label string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll(%s)].some(e => e.checkVisibility() && (e.ariaLabel ?? e.innerText.trim()).startsWith(%s) &&
		!e.ariaDisabled && (e.focus(), e.click(), true))`, within+" :is(a, button, label, summary)", label)
}

// agree presses a button that asks first, and then says yes.
func (b *browser) agree(within, label string) {
	b.t.Helper()
	b.click(within, label)
	b.click("#confirm[open]", label)
}

// fill replaces what the visible control of a name holds.
func (b *browser) fill(name, text string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll(%s)].some(e => e.checkVisibility() &&
		(e.focus(), e.value = %s, e.dispatchEvent(new Event("input", {bubbles: true}))))`, fmt.Sprintf("[name=%q]", name), text)
}

// enter presses Enter as a keyboard does, so that a script which takes the key
// keeps its line break out. chromedp.KeyEvent would type one regardless, later.
func (b *browser) enter() {
	b.t.Helper()
	events := kb.Encode('\r')
	down, up := *events[0], *events[len(events)-1]
	down.Text = "\r"
	for _, event := range []input.DispatchKeyEventParams{down, up} {
		b.do(chromedp.Func(func(ctx context.Context, tab *chromedp.Target) error {
			_, err := cdp.Call(ctx, tab, input.DispatchKeyEvent, event)
			return err
		}))
	}
}

// submit fills the open dialog with pairs of a name and a value, and sends it.
func (b *browser) submit(label string, pairs ...string) {
	b.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		b.fill(pairs[i], pairs[i+1])
	}
	b.click("dialog[open] footer", label)
}

// picture saves what the browser shows, if the flag -screenshots asks for that.
func (b *browser) picture(name string) {
	b.t.Helper()
	if *screenshots != "" {
		b.until(`document.getAnimations().every(a => a.effect.getTiming().iterations == Infinity)`)
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		succeed(b.t, err)
		succeed(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
}

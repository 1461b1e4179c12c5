//go:build !darwin || cgo

package tray

import (
	"context"
	"slices"
	"sync"

	"fyne.io/systray"
	"github.com/dustin/go-humanize/english"

	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// Run shows the tray until ctx ends or the user quits it. It must be called on
// the main goroutine, which macOS demands for its event loop.
func Run(ctx context.Context, d Daemon) error {
	if err := checkDesktop(); err != nil {
		return err
	}
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	done := make(chan struct{})
	systray.Run(func() { // The desktop is shown nothing until this returns.
		systray.SetTitle(title)
		m := newMenu(ctx, d, nil, quit)
		m.show(State{Problem: "Connecting"})
		go func() {
			defer close(done)
			for s := range d.States(ctx) {
				if !slices.EqualFunc(m.servers, s.Servers, func(e entry, s gateway.Status) bool { return e.name == s.Name }) {
					m.close()
					m = newMenu(ctx, d, s.Servers, quit)
				}
				m.show(s)
			}
			m.close()
			systray.Quit()
		}()
	}, quit)
	<-done
	return nil
}

// A menu is built for one list of servers, and then only relabelled.
type menu struct {
	health, reviews, failure *systray.MenuItem
	servers                  []entry
	// drawn is the level that the icon shows.
	drawn *catalog.Level

	stop      context.CancelFunc
	listeners sync.WaitGroup
}

type entry struct {
	name                           string
	item, enable, restart, disable *systray.MenuItem
}

func newMenu(ctx context.Context, d Daemon, servers []gateway.Status, quit func()) *menu {
	m := new(menu)
	ctx, m.stop = context.WithCancel(ctx)
	opens := func(item *systray.MenuItem, path string) *systray.MenuItem {
		return m.onClick(ctx, item, func() error { return d.Open(ctx, path) })
	}
	systray.ResetMenu()
	m.health = systray.AddMenuItem("", "")
	m.health.Disable()
	m.failure = systray.AddMenuItem("", "")
	m.failure.Disable()
	m.failure.Hide()
	m.reviews = opens(systray.AddMenuItem("", ""), "/review")
	systray.AddSeparator()
	for _, s := range servers {
		item := systray.AddMenuItem(label(s), "")
		changes := func(title, verb string) *systray.MenuItem {
			return m.onClick(ctx, item.AddSubMenuItem(title, ""), func() error { return d.Change(ctx, s.Name, verb) })
		}
		m.servers = append(m.servers, entry{
			name:    s.Name,
			item:    item,
			enable:  changes("Enable", "enable"),
			restart: changes("Restart", "restart"),
			disable: changes("Disable", "disable"),
		})
		opens(item.AddSubMenuItem("Show in the dashboard", ""), "/servers/"+s.Name)
	}
	if len(servers) > 0 {
		systray.AddSeparator()
	}
	opens(systray.AddMenuItem("Open the dashboard", ""), "/")
	m.onClick(ctx, systray.AddMenuItem("Quit the tray", ""), func() error { quit(); return nil })
	return m
}

// onClick runs do for each click. Its error stands in the menu until the next.
func (m *menu) onClick(ctx context.Context, item *systray.MenuItem, do func() error) *systray.MenuItem {
	m.listeners.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-item.ClickedCh:
			}
			err := do()
			if err != nil {
				m.failure.SetTitle("Failed: " + err.Error())
			}
			setVisible(m.failure, err != nil)
		}
	})
	return item
}

func (m *menu) show(s State) {
	level, summary := s.health()
	if m.drawn == nil || *m.drawn != level {
		systray.SetIcon(icon(level))
		m.drawn = &level
	}
	systray.SetTooltip("Patchbay: " + summary)
	m.health.SetTitle(summary)
	m.reviews.SetTitle(english.Plural(s.Reviews, "pending review", ""))
	setVisible(m.reviews, s.Problem == "")
	for i, e := range m.servers {
		disabled := s.Servers[i].State == catalog.Disabled
		setVisible(e.enable, disabled)
		setVisible(e.restart, !disabled)
		setVisible(e.disable, !disabled)
		e.item.SetTitle(label(s.Servers[i]))
	}
}

func (m *menu) close() {
	m.stop()
	m.listeners.Wait()
}

func setVisible(item *systray.MenuItem, visible bool) {
	if visible {
		item.Show()
	} else {
		item.Hide()
	}
}

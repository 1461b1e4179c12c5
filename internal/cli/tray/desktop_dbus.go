//go:build !darwin && !windows

package tray

import (
	"fmt"

	"github.com/godbus/dbus/v5"
)

// title names the item in the desktop's list of them.
const title = "Patchbay"

// checkDesktop reports what systray would only log.
func checkDesktop() error {
	bus, err := dbus.SessionBusPrivateNoAutoStartup()
	if err != nil {
		return fmt.Errorf(`the tray needs a desktop session with D-Bus (%w); "patchbay open" and "patchbay status" work without one`, err)
	}
	return bus.Close()
}

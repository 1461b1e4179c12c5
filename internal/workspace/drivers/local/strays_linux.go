package local

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
)

// killStrays kills every process whose environment has this entry. It finds what
// is left when the sandbox's helper was killed, or when the agent has none.
func killStrays(ctx context.Context, entry string) error {
	needle := []byte("\x00" + entry + "\x00")
	marked := func(pid string) bool {
		env, _ := os.ReadFile("/proc/" + pid + "/environ")
		return bytes.Contains(append([]byte{0}, env...), needle)
	}
	for {
		entries, err := os.ReadDir("/proc")
		if err != nil {
			return err
		}
		found := false
		for _, e := range entries {
			pid, err := strconv.Atoi(e.Name())
			if err != nil || !marked(e.Name()) {
				continue
			}
			// The handle pins the process, so the second look is at the one to be killed.
			if p, err := os.FindProcess(pid); err == nil {
				if marked(e.Name()) && p.Kill() == nil {
					found = true
				}
				_ = p.Release()
			}
		}
		if !found {
			return nil
		}
		if !wake.Sleep(ctx, 5*time.Millisecond) {
			return fmt.Errorf("end the workspace's processes: %w", ctx.Err())
		}
	}
}

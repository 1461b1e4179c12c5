//go:build !linux

package sandbox

func unappliedLimits(limits Limits) (settings []string, reason string) {
	return limits.settings(), "limits need the cgroups of Linux"
}

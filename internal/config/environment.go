package config

import (
	"os"
	"slices"
	"strings"
)

// ownSecrets are the variables that hold Patchbay's own secrets. A database's
// URL counts as one, because it usually has the password in it.
var ownSecrets = []string{
	"PATCHBAY_MASTER_KEY",
	"PATCHBAY_OLD_MASTER_KEY",
	"PATCHBAY_ADMIN_TOKEN",
	"PATCHBAY_TOKEN",
	"PATCHBAY_OIDC_CLIENT_SECRET",
	"PATCHBAY_DATABASE",
}

// isOwnSecret ignores case, as Windows does when it looks a variable up.
func isOwnSecret(name string) bool { return slices.Contains(ownSecrets, strings.ToUpper(name)) }

// LookupEnv is [os.LookupEnv], except that Patchbay's own secrets are never set.
// Everything that expands ${NAME} from this process's environment must use it.
func LookupEnv(name string) (string, bool) {
	if isOwnSecret(name) {
		return "", false
	}
	return os.LookupEnv(name)
}

// Environ is [os.Environ] without Patchbay's own secrets. It is for a program,
// such as git, that needs the rest of the daemon's environment.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return isOwnSecret(name)
	})
}

// UnsetReason finishes the sentence "the variable NAME …" for a variable that
// [LookupEnv] did not find.
func UnsetReason(name string) string {
	if isOwnSecret(name) {
		return "holds one of Patchbay's own secrets, which are never expanded"
	}
	return "is not set in the daemon's environment"
}

// unsetAdvice is [UnsetReason], followed by what to do about it.
func unsetAdvice(name string) string {
	if isOwnSecret(name) {
		return UnsetReason(name) + "; use a variable of another name"
	}
	return UnsetReason(name) + "; set it, or give a default as ${" + name + ":-value}"
}

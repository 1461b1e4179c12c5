package upstream

import (
	"io"
	"strings"
	"testing"
)

func TestTheCauseOfAFailureIsFoundInItsOutput(t *testing.T) {
	frames := strings.Repeat("    at Module._load (node:internal/modules/cjs/loader:1216:25)\n", 10)
	for want, output := range map[string]string{
		"Error: Cannot find module 'left-pad'": "node:internal/modules/cjs/loader:1433\n  throw err;\n  ^\n\n$\nRequire stack:\n- /app/a.js\n" +
			frames + "  code: 'MODULE_NOT_FOUND',\n}\n\nNode.js v22.22.3\n",
		"Error: API_KEY is required": "Starting\n/app/b.js:1\nthrow new Error(\"API_KEY is required\")\n^\n\n$\n" + frames + "Node.js v22.22.3\n",
		"SystemError: set KEY": "Traceback (most recent call last):\n  File \"c.py\", line 3\nKeyError: 'KEY'\n\n" +
			"During handling of the above exception, another exception occurred:\n\nTraceback (most recent call last):\n  File \"c.py\"\n$\n",
		"npm error 404 Not Found - GET https://example.com/no-such": "npm warn exec The package was not found\nnpm error code E404\n$\n" +
			"npm error 404\nnpm error A complete log of this run can be found in: /logs/debug-0.log\n",
		"panic: no token":                   "starting\n$\n\ngoroutine 1 [running]:\nmain.main()\n\t/app/main.go:4 +0x25\nexit status 2\n",
		"Please set the missing BRAVE_KEY.": "Brave server 1.2\n\x1b[31m$\x1b[0m\nUsage: brave [options]\nSee the README.\n",
		"Goodbye":                           "Hello\n$\n",
	} {
		stderr := &stderrLog{log: &Log{}}
		_, _ = io.WriteString(stderr, strings.Replace(output, "$", want, 1))
		if tail, got := stderr.tail(); got != want || strings.Contains(tail, "\x1b") {
			t.Errorf("got %q, want %q; the tail is %q", got, want, tail)
		}
	}
}

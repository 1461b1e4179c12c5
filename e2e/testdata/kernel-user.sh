#!/bin/sh
# What an ordinary user does on the machine that TestStockKernel boots.
# $1 is the layer that Patchbay should choose.
layer=$1
export PATH=/bin PATCHBAY_HOME=$HOME/$layer
test "$(id -u)" = 1000

sandbox.test -test.v -test.run "TestContract/$layer/abi2|TestLimits"
# This machine has git's main program, but not the rest that a clone needs.
local.test -test.v -test.skip TestContract/with_a_daemon

mkdir "$PATCHBAY_HOME"
cat >"$PATCHBAY_HOME/config.json" <<'END'
{"templates": {"tight": {"egress": [], "processes": 64, "memory": "256MiB"}}}
END
patchbay serve --quiet &
until patchbay status >/dev/null 2>&1; do sleep 1; done
patchbay doctor | grep -A20 "sandbox: The layer is $layer"
patchbay workspaces create w --template tight
patchbay workspaces list | grep "local ($layer)"

inside() { patchbay workspaces exec w -- "$1"; }
inside "! cat $PATCHBAY_HOME/master.key"
inside 'patchbay workspaces list' | grep running
inside 'echo "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}" | patchbay mcp' | grep '"result"'
inside '! wget -q -O- http://unlisted.test/'
patchbay workspaces logs w | grep 'egress to "unlisted.test:80" was refused'

# The workspace outlasts a command that uses up its processes.
inside 'while :; do sleep 600 & done' && exit 1
inside 'setsid env -i /bin/sleep 601 >/dev/null 2>&1 &'
patchbay workspaces stop w
ps | grep '[s]leep 60' && exit 1
patchbay stop

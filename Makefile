# `make test` needs only Go and git. The other targets use the programs
# that scripts/tools finds on PATH or installs into .tools.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: build test e2e peers lint typecheck generate check-generated bench fuzz soak upgrade dist clean

build:
	CGO_ENABLED=0 go build -o bin/patchbay ./cmd/patchbay

# The layering test and the end-to-end tests read the code through other programs,
# which the test cache cannot see, so they run with -count=1.
# The race detector needs a C compiler, and Go turns cgo off where there is none. CI must have it.
RACE = $(if $(CI)$(filter 1,$(shell go env CGO_ENABLED)),-race)
test:
	go test -count=1 ./internal
	go test $(RACE) -timeout 15m $$(go list ./... | grep -v '/internal$$')

e2e: peers e2e/clients/node_modules/.package-lock.json
	@scripts/tools postgresql kubernetes helm kernel
	go test -tags e2e -count=1 -timeout 30m -p 1 ./e2e/...

peers: e2e/peers/node_modules/.package-lock.json
	@scripts/tools node python goreleaser

e2e/%/node_modules/.package-lock.json: e2e/%/package-lock.json
	@scripts/tools node
	cd e2e/$* && npm ci --ignore-scripts --no-audit --no-fund

# The linter's cache is keyed by content but stores absolute paths, so one that is
# shared between checkouts replays findings, unfiltered, for files in the other.
lint:
	@scripts/tools golangci-lint
	GOLANGCI_LINT_CACHE='$(CURDIR)/.tools/lint-cache' golangci-lint run ./...

typecheck: e2e/peers/node_modules/.package-lock.json
	go vet -tags e2e,upgrade ./...
	e2e/peers/node_modules/.bin/tsc -p e2e/peers
	e2e/peers/node_modules/.bin/tsc -p internal/surface/web
	e2e/peers/node_modules/.bin/tsc -p internal/script

soak:
	SOAK=10m go test -tags e2e -timeout 20m ./e2e -run 'Soak|FullDisk|KilledDuringWrites' -count 1 -v

# RELEASED is the commit of the release to upgrade from.
RELEASED ?= aacea85
upgrade:
	@scripts/tools postgresql
	rm -rf .tools/released && mkdir -p .tools/released
	git archive $(RELEASED) | tar -x -C .tools/released
	cd .tools/released && CGO_ENABLED=0 go build -buildvcs=false ./cmd/patchbay
	go test -tags e2e,upgrade -count=1 ./e2e -run Upgrade -released '$(CURDIR)/.tools/released/patchbay'

# On a tag the packages have its version, and otherwise one made from the commit.
# GoReleaser reads neither from a repository that has no remote, so git is told of one.
DIST_GOFLAGS ?= -trimpath
dist:
	@scripts/tools goreleaser
	GOFLAGS=$(DIST_GOFLAGS) GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=remote.origin.url GIT_CONFIG_VALUE_0='file://$(CURDIR)' \
	  goreleaser release --clean $$(git describe --exact-match --tags >/dev/null 2>&1 || echo --snapshot)

generate:
	go generate ./...

check-generated:
	go mod tidy -diff
	@before=$$(git status --porcelain; git diff); go generate ./... && \
	  [ "$$before" = "$$(git status --porcelain; git diff)" ] || { echo 'Generated code was out of date; commit the change.'; exit 1; }

# SEARCH_DATA is a folder of labelled tool catalogs; see docs/performance.md.
bench:
	go run ./bench
	SEARCH_DATA='$(abspath $(SEARCH_DATA))' go test -tags e2e ./e2e -run - -bench 'Workspace|SandboxedCall|Scripts|ClientTokens' -benchtime 1x -timeout 30m
	SEARCH_DATA='$(abspath $(SEARCH_DATA))' go test -p 1 ./internal/gateway/search ./internal/access/review -run - -bench .
	go test -p 1 ./internal/base/wire ./internal/workspace/sources ./internal/workspace/agent -run - -bench .
	go test ./internal/store -run - -bench Usage -benchtime 20x -timeout 30m
	go test ./internal/daemon -run - -bench 'Chats|Growth|SearchAmongCatalogs|Announcement' -benchtime 1x

FUZZTIME ?= 30s
fuzz:
	go test ./internal/base/wire -run - -fuzz FuzzCheck -fuzztime $(FUZZTIME)
	go test ./internal/base/wire -run - -fuzz FuzzFraming -fuzztime $(FUZZTIME)
	go test ./internal/base/wire -run - -fuzz FuzzEventReader -fuzztime $(FUZZTIME)
	go test ./internal/config -run - -fuzz FuzzParse -fuzztime $(FUZZTIME)

clean:
	rm -rf bin dist .tools e2e/*/node_modules

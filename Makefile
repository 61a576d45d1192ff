# docs/reference/local-stack.md describes these targets.

SHELL := bash
.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help demo check test lint unit unit-rootless e2e bench chaos dist images release-test up cluster down go compiler race

# Images hold static binaries that name no path of this machine. One setting for every build also means one build cache.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath
# Compiling is faster with no debugging data, which the linker would strip, and with little garbage collection.
# -toolexec keeps the second setting from the programs that `go run` and `go test` start.
export GOFLAGS += -gcflags=all=-dwarf=false '-toolexec=env GOGC=off GOMEMLIMIT=1GiB'

STACK := go run ./hack/cmd/stack
# `make lint` vets.
TEST := go test -vet=off

# Shell functions for a target with several parts. `part` makes one, and goes on if it fails.
# `verdict` comes last, and names those that failed.
SUBMAKE = $(MAKE) --no-print-directory
PARTS = failed=(); \
	part() { $(SUBMAKE) "$$@" || failed+=("$$1"); }; \
	verdict() { for name in "$${failed[@]}"; do echo "FAIL  make $$name"; done; (($${\#failed[@]} == 0)); }

# The unit tests that need root: for chroot, for a network namespace, or to read files whatever their mode.
ROOT_PACKAGES := /sandbox/opensandbox$$
ROOT_TESTS := ChrootMode|^TestOnOpenSandbox|^TestRandomTreesSurviveCommitAndRestore$$|^TestWhatEntriesCannotExpress

# `make demo` installs into another cluster only when told to on the command line:
# a KUBECONFIG that happens to be exported may well be production's.
given = $(if $(filter command line,$(origin $1)),$2 '$(subst ','\'',$(value $1))')
DEMO_FLAGS = $(call given,KUBECONFIG,-kubeconfig) $(call given,REGISTRY,-registry) \
	$(call given,NAMESPACE,-namespace) $(call given,DATABASE_URL,-database-url) $(call given,VALUES,-values)
RELEASE_FLAGS = $(call given,VERSION,-version) $(call given,ARCH,-arch)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

demo: ## Start the stack, then show an MCP server sleep and wake
	@hack/preflight/preflight.sh $(if $(strip $(DEMO_FLAGS)),existing,local)
	@$(STACK) demo $(DEMO_FLAGS)

check: go ## Lint, and run the tests that need neither root nor a cluster
	@$(PARTS); part lint; part unit-rootless; verdict

# The tests on the cluster mostly wait, so linting and compiling for the race detector take the time that they leave.
# Whatever fails in that compile fails again in `unit`.
test: up compiler ## Run every check
	@$(PARTS); \
	nice -n 19 bash -c '"$$@" lint; status=$$?; "$$@" race; exit $$status' - $(SUBMAKE) >.local/logs/lint.log 2>&1 & \
	part e2e --old-file=up; part chaos --old-file=up SHORT=1; \
	wait $$! || failed+=(lint); cat .local/logs/lint.log; \
	part unit; verdict

lint: go ## Build, vet and lint the Go code, the scripts and the chart, and compare the Go API with the release
	@$(STACK) lint

# Many of these tests wait for timers, so more of them run at once than a small machine has cores.
unit: compiler ## Run the unit tests with the race detector
	CGO_ENABLED=1 $(TEST) -race -p=3 -parallel=4 ./...

unit-rootless: go
	$(TEST) -p=3 -parallel=4 -skip='$(ROOT_TESTS)' $$(go list ./... | grep -v '$(ROOT_PACKAGES)')

e2e: up ## Run the end-to-end tests on the local stack
	source .local/env && go run gotest.tools/gotestsum@v1.13.0 --format=testname --packages=./test/e2e \
		-- -vet=off -tags=e2e -count=1 -timeout=1h

bench: up ## Measure speed and scale beside baselines; ROW=key measures one row
	source .local/env && $(TEST) -tags=e2e -count=1 -v -timeout=1h ./test/bench -run='^$$' -bench='/($(ROW))' -benchtime=1x $(FLAGS)

chaos: up ## Kill and restart everything under traffic; SEED=n repeats a run
	source .local/env && $(TEST) -tags=e2e -count=1 -v -timeout=30m ./test/chaos $(if $(SHORT),-short) $(if $(SEED),-seed=$(SEED))

dist: go ## Write the CLI, the images and the chart to dist; takes VERSION= and ARCH=
	@$(STACK) dist $(RELEASE_FLAGS)

images: go ## Push the images to REGISTRY=
	@$(STACK) images $(RELEASE_FLAGS) $(call given,REGISTRY,-registry) $(call given,PULL_FROM,-pull-from)

release-test: up dist ## Install from dist and from a clone, and upgrade from the first release
	$(TEST) -tags=e2e -count=1 -v -timeout=1h ./test/release

up: go ## Start the local stack, or update it to the working tree
	@$(STACK) up

cluster: go ## Start the local stack without Pilotlight
	@$(STACK) cluster

down: go ## Remove the local stack
	@go run ./hack/cmd/node down

compiler: go
	@command -v gcc >/dev/null || $(STACK) compiler

race: compiler
	@CGO_ENABLED=1 go list -race -export -test ./... >/dev/null

go:
	@command -v go >/dev/null || { echo "Go is not on PATH; install it from https://go.dev/dl" >&2; exit 1; }

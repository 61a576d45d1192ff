# docs/local-stack.md describes these targets.

SHELL := bash
.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help demo test lint unit e2e bench chaos dist images release-test up cluster down go compiler race

# Images hold static binaries that name no path of this machine. One setting for every build also means one build cache.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath

STACK := go run ./hack/cmd/stack
# `make lint` vets.
TEST := go test -vet=off

# `make demo` installs into another cluster only when told to on the command line:
# a KUBECONFIG that happens to be exported may well be production's.
given = $(if $(filter command line,$(origin $1)),$2 '$(subst ','\'',$(value $1))')
DEMO_FLAGS = $(call given,KUBECONFIG,-kubeconfig) $(call given,REGISTRY,-registry) \
	$(call given,NAMESPACE,-namespace) $(call given,DATABASE_URL,-database-url) $(call given,VALUES,-values)
RELEASE_FLAGS = $(call given,VERSION,-version) $(call given,ARCH,-arch)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

demo: go ## Start the stack, then show an MCP server sleep and wake
	@$(STACK) demo $(DEMO_FLAGS)

# The tests on the cluster mostly wait, so linting and compiling for the race detector take the time that they leave.
test: up compiler ## Run every check
	@nice -n 19 $(MAKE) --no-print-directory lint race >.local/logs/lint.log 2>&1 & \
	$(MAKE) --no-print-directory e2e chaos SHORT=1; cluster=$$?; \
	wait $$!; lint=$$?; cat .local/logs/lint.log; \
	$(MAKE) --no-print-directory unit && ((cluster == 0 && lint == 0))

lint: go ## Build, vet and lint the Go code, the scripts and the chart, and compare the Go API with the release
	@$(STACK) lint

# Many of these tests wait for timers, so more of them run at once than a small machine has cores.
unit: compiler ## Run the unit tests with the race detector
	CGO_ENABLED=1 $(TEST) -race -p=3 -parallel=4 ./...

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

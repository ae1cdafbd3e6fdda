PREFIX  ?= /usr/local
# Some shells leave the ~ of PREFIX=~/.local as it is.
WHERE    = '$(DESTDIR)' '$(patsubst ~/%,$(HOME)/%,$(PREFIX))'
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
# The linters and the tests compile as the command does, and so share its packages in Go's cache.
STATIC   = CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath"

.PHONY: help build install uninstall dist demo test test-slow race lint fuzz slurm kubernetes soak bench clean

help: ## list these targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 12

build: ## write bin/shardfs and bin/shardfs-csi
	$(STATIC) go build -ldflags '-X main.version=$(VERSION)' -o bin/ ./cmd/shardfs ./cmd/shardfs-csi

install: build ## install it with its manual, completions, unit and mount helper (PREFIX=/usr/local, DESTDIR)
	packaging/install.sh $(WHERE)

uninstall: ## remove all that
	packaging/install.sh -u $(WHERE)

dist: build ## write a tar.gz and a .deb to dist/ (ARCHS='amd64 arm64')
	@packaging/dist.sh dist '$(VERSION)' $(or $(ARCHS),amd64 arm64)

demo: build ## mount a small dataset, look at it and read a shuffled epoch
	@test/tools.sh demo
	@$(STATIC) go run ./test/demo bin/shardfs

# make test must end within 20 minutes on a fresh machine with two cores. So the race detector watches
# only the packages that do most at once, and the slowest tests of the command are left to make test-slow.
CONCURRENT = ./cache $(addprefix ./cache/internal/,backend/retry blockstore disk memory prefetch source) \
	$(addprefix ./fs/internal/,frontend/fuse mpsc order) ./cmd/internal/csi/...
SLOW := FashionMNISTGoes|ExamplesOfEpochPlans|ExamplesOfLatents|LightningsDefaults|ManyIndexedShards|PackagesInstall
SLOW := $(SLOW)|RunsTheDemo|ADetectionDataset|CannotBeWorkedOut|AStockLoaderIsRecognised/^(generator|shuffle|accelerate|python|numpy)
UNITS = $$(go list ./... | grep -v '/test$$')

test: lint ## fetch what the tests need, lint, and run all tests but the slowest
	$(STATIC) go test -count 1 $(UNITS)
	go test -race -count 1 $(CONCURRENT)
	test/neon.sh
	$(STATIC) go test -count 1 -parallel 4 -timeout 13m -skip '$(SLOW)' ./test

test-slow: ## run the tests that make test leaves out
	@test/tools.sh test
	$(STATIC) go test -count 1 -parallel 4 -timeout 20m -run '$(SLOW)' ./test

race: ## run every test under the race detector
	@test/tools.sh test
	go test -race -count 1 $(UNITS)
	go test -race -count 1 -parallel 4 -timeout 40m ./test

lint: ## run go vet, golangci-lint, ruff and mypy, and compare the Go API with the latest release
	@$(STATIC) go build ./... & test/tools.sh test; status=$$?; wait; exit $$status
	@$(STATIC) test/lint.sh
	@$(STATIC) test/api.sh

fuzz: ## run each fuzzer for FUZZTIME (30s)
	@grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z0-9]*' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzzminimizetime 5x -fuzztime $(or $(FUZZTIME),30s) "$$(dirname "$$file")" || exit; \
	done

slurm: ## run the recipes for Slurm under a real one, as root
	@test/tools.sh slurm
	go test ./test -count 1 -v -run '^TestSlurm$$' -slurm

kubernetes: build ## run the CSI plugin in a real cluster of one node, as root
	@test/tools.sh kubernetes
	$(STATIC) test/kubernetes.sh go test ./test -count 1 -v -timeout 20m -run '^TestKubernetes$$' -kubernetes

soak: ## have readers and loaders use five faulty stores, as root (SOAKTIME=10m)
	go test ./test -count 1 -v -timeout 0 -run '^TestSoak$$' -soak $(or $(SOAKTIME),10m)

bench: build ## measure shardfs beside its peers, as root, into metrics/ (ROWS=small,mount RUNS=5)
	@test/tools.sh bench
	@$(STATIC) go run ./test/bench -rows '$(ROWS)' -runs $(or $(RUNS),5)

clean: ## remove bin/ and dist/
	rm -rf bin dist

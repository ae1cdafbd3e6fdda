PREFIX  ?= /usr/local
# Some shells leave the ~ of PREFIX=~/.local as it is.
BINDIR   = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))/bin
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)

.PHONY: help build install uninstall demo test lint fuzz bench clean

help: ## list these targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 12

build: ## write bin/shardfs
	CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION)' -o bin/shardfs ./cmd/shardfs

install: build ## copy it to PREFIX/bin (PREFIX=/usr/local; DESTDIR is honoured)
	install -D -m 755 bin/shardfs '$(BINDIR)/shardfs'

uninstall: ## remove it from there
	rm -f '$(BINDIR)/shardfs'

demo: build ## mount a small dataset, look at it and read a shuffled epoch
	@test/tools.sh demo
	@go run ./test/demo bin/shardfs

test: lint ## fetch what the tests need, lint, and run every test under the race detector
	go test -race -count 1 -timeout 12m ./...

lint: ## run go vet, golangci-lint, ruff and mypy
	@test/tools.sh test
	@test/lint.sh

fuzz: ## run each fuzzer for FUZZTIME (30s)
	@grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z0-9]*' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzzminimizetime 5x -fuzztime $(or $(FUZZTIME),30s) "$$(dirname "$$file")" || exit; \
	done

bench: build ## measure shardfs beside its peers, as root (ROWS=small,mount RUNS=5)
	@test/tools.sh bench
	@go run ./test/bench -rows '$(ROWS)' -runs $(or $(RUNS),5)

clean: ## remove bin/
	rm -rf bin

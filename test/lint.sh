#!/usr/bin/env bash
# Runs the linters that test/tools.sh installs. One that is missing is skipped, or fails under CI=true.
set -euo pipefail
cd "$(dirname "$0")/.."

dev=${SHARDFS_DEV_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/shardfs-dev}
PATH=$dev/lint/bin:$dev/torch/bin:$PATH

lint() {
	if command -v "$1" >/dev/null; then
		echo "$*"
		"$@"
	else
		echo "skipped $1: it is not installed" >&2
		[[ ${CI:-} != true ]]
	fi
}

lint go vet ./...
lint go mod tidy -diff
lint golangci-lint run
lint ruff check --quiet
lint ruff format --quiet --diff
lint mypy --no-error-summary test/python

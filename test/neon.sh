#!/usr/bin/env bash
# Tests the arm64 vector code under emulation. Without the emulator it skips, or fails under CI=true.
set -euo pipefail
cd "$(dirname "$0")/.."

[[ $(go env GOARCH) != arm64 ]] || exit 0 # the unit tests have run it
if command -v qemu-aarch64 >/dev/null; then
	CGO_ENABLED=0 GOARCH=arm64 go test -count 1 -exec qemu-aarch64 ./fs/internal/order/mt
else
	echo "skipped the test of NEON: qemu-aarch64 is not installed" >&2
	[[ ${CI:-} != true ]]
fi

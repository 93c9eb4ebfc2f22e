#!/usr/bin/env bash
# Runs the tests of the guarantees on this kernel, with sbx capped to the features
# of the first kernel that had each Landlock ABI.
#
#	capped.sh ABI...
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cd "$here/../../.."
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
"$here/suites.sh" build "$dir" scripts conformance nettest

for abi; do
	echo "== Landlock ABI $abi"
	CGO_ENABLED=0 go build -buildvcs=false -tags oldkernel -ldflags "-X $(go list -m)/helper.oldABI=$abi" -o "$dir/sbx" ./cmd/sbx
	# Each ABI draws other random calls, so fewer are enough.
	SBX_TEST_ABI=$abi RAPID_SEED=$abi RAPID_CHECKS=3 "$here/suites.sh" run "$dir" scripts conformance \
		'nettest:OwnTCP|OwnUnix|TestHosts|UDP|Bind|AllowlistOpens|Brokered|Signal|Connect'
done

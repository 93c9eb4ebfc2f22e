#!/usr/bin/env bash
# The tests that bear on the guarantees, as binaries that need no Go.
#
#	suites.sh build DIR [SUITE[:REGEXP]...]  from the top of the checkout
#	suites.sh run DIR [SUITE[:REGEXP]...]    against DIR/sbx, or $SBX_TEST_BINARY
set -euo pipefail
verb=$1 dir=$2
shift 2
(($#)) || set -- seccomp scripts conformance nettest

declare -A packages=([conformance]=helper/internal/conformance [scripts]=cmd/sbx [nettest]=helper/internal/nettest [seccomp]=seccomp)
scripts='busy_writer|deny_globs|everyday|files|git|grants.*|home_in_temp|hosts.*|leftovers|limit_cgroup|metadata|nesting|old_.*|policies|processes|protect.*|secrets|shared_memory|signals|temp|terminal'
declare -A chosen=([conformance]=. [scripts]="TestScripts/./^($scripts)\$" [nettest]=. [seccomp]=Kernel)

if [[ $verb == build ]]; then
	export CGO_ENABLED=0
	go build -buildvcs=false -o "$dir/sbx" ./cmd/sbx
	for suite in $(printf '%s\n' "${@%%:*}" | sort -u); do
		go test -c -vet=off -o "$dir/${packages[$suite]}/test" "./${packages[$suite]}"
	done
	cp -R testdata "$dir"
	exit
fi

export SBX_TEST_BINARY=${SBX_TEST_BINARY:-$dir/sbx}
failed=
for argument; do
	suite=${argument%%:*}
	pattern=${chosen[$suite]:?unknown suite $suite}
	[[ $argument != *:* ]] || pattern=${argument#*:}
	cd "$dir/${packages[$suite]}"
	below=
	[[ $pattern != */* ]] || below=/${pattern#*/}
	names=$(./test -test.list "${pattern%%/*}" | grep ^Test)
	for name in $names; do
		SECONDS=0
		if log=$(env --default-signal ./test -test.timeout 30m -test.run "^$name\$$below" 2>&1); then
			echo "ok $suite $name ${SECONDS}s"
		else
			printf '%s\nFAILED %s\n' "$log" "$suite $name"
			failed+=" $name"
		fi
	done
done
echo "== ${failed:+failed:}${failed:-every suite passed}"
[[ -z $failed ]]

# Shortcuts only: nothing depends on this file.

# Build the static binaries ./sbx and ./sbx-serve.
build:
    CGO_ENABLED=0 go build -trimpath -o . ./cmd/sbx ./cmd/sbx-serve

# Run every test.
test:
    go test ./...

# Run the concurrent packages, and sbx itself, under the race detector.
race:
    .ci/race

# Run go vet and golangci-lint.
lint:
    go vet ./...
    golangci-lint run ./...

# Time sbx beside no sandbox and the peers on PATH; `-rows start` picks rows, `-base OTHER-SBX` compares two builds.
bench *flags: build
    go run ./cmd/internal/bench {{flags}} ./sbx

# Time sessions, the MCP server, connections, the proxy and the library's calls.
bench-library:
    go test -p 1 -run '^$' -bench '^Benchmark(Exec|Transform|Approval)$' -benchtime 200x ./cmd/sbx-serve ./transform ./helper/approval
    go test -run '^$' -bench . -benchtime 3x ./helper/internal/nettest

# Compare other projects' test suites bare and under sbx, test by test (Linux).
suites *flags: build
    go run ./cmd/internal/suites {{flags}} ./sbx

# Run today's package managers and build tools under sbx, or only the named ones (Linux).
toolchains *names:
    .ci/toolchains {{names}}

# Build the archives and the .deb into dist/, and publish nothing. Off a tag, they are a snapshot.
release:
    goreleaser release --clean $(git describe --exact-match --tags >/dev/null 2>&1 && echo --skip=publish || echo --snapshot)

# Test the guarantees with sbx capped to the features of older kernels.
capped:
    cmd/internal/kernels/capped.sh 1 2 4 6

# Test the guarantees on Debian 12's real kernels, under qemu.
kernels:
    cmd/internal/kernels/run.sh 6.1 amd64
    cmd/internal/kernels/run.sh 6.12 amd64
    cmd/internal/kernels/run.sh 6.12 arm64

# Run the stress tests at their full sizes (Linux; the full disk needs root).
stress:
    go test ./helper/internal/stress -count 1 -timeout 30m -full

# Shortcuts only: nothing depends on this file.

# Build the static binary ./sbx.
build:
    CGO_ENABLED=0 go build -trimpath -o sbx ./cmd/sbx

# Run every test.
test:
    go test ./...

# Run go vet and golangci-lint.
lint:
    go vet ./...
    golangci-lint run ./...

# Time the start of /bin/true: bare, under sbx and under bubblewrap.
bench:
    go test ./cmd/sbx -run '^$' -bench '^BenchmarkStart$' -benchtime 500x

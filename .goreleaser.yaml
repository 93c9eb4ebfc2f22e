version: 2
project_name: sbx

# The man page and the completions come from the command itself. The links lie
# beside that binary so that they can be packed as links.
before:
  hooks:
    - rm -rf bin/release
    - go build -trimpath -buildvcs=true -o bin/release/sbx ./cmd/sbx
    - >-
      sh -ec 'cd bin/release; mkdir completions man;
      ./sbx completion bash >completions/sbx.bash;
      ./sbx completion zsh >completions/_sbx;
      ./sbx completion fish >completions/sbx.fish;
      ./sbx manual >man/sbx.1; gzip -9n <man/sbx.1 >sbx.1.gz;
      for link in sbx-sh sbx-bash sbx-zsh sbx-prefix; do ln -s sbx $link; done'

env:
  - CGO_ENABLED=0

builds:
  - &build
    id: sbx
    main: ./cmd/sbx
    binary: sbx
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    # No -X: the go command records the tag and the commit, which sbx version
    # reads. The flag keeps a builder's GOFLAGS from turning that off.
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *build
    id: sbx-serve
    main: ./cmd/sbx-serve
    binary: sbx-serve
  # sbx serve replaces itself with sbx-serve, which Windows cannot do.
  - <<: *build
    id: windows
    goos: [windows]

archives:
  - id: unix
    ids: [sbx, sbx-serve]
    formats: [tar.gz]
    wrap_in_directory: true
    builds_info: &root {owner: root, group: root}
    files:
      - {src: "{LICENSE,README.md,SECURITY.md,CHANGELOG.md}", info: *root}
      - {src: docs/*.md, info: *root}
      - {src: bin/release/sbx-*, strip_parent: true, info: *root}
      - {src: bin/release/completions/*, dst: completions, strip_parent: true, info: *root}
      - {src: bin/release/man/*, dst: man, strip_parent: true, info: *root}
  - id: windows
    ids: [windows]
    formats: [zip]
    wrap_in_directory: true
    files: [LICENSE, README.md, SECURITY.md, CHANGELOG.md, docs/*.md]

nfpms:
  - ids: [sbx, sbx-serve]
    formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: Sbx maintainers <maintainers@users.noreply.sbx.example>
    description: |-
      run a command under the operating system's own sandbox
      The command can build and test a project, but it cannot write elsewhere,
      change .git, read credentials or reach the network. sbx needs no container
      runtime, daemon, root or user namespaces.
    license: Apache-2.0
    section: utils
    priority: optional
    mtime: "{{ .CommitDate }}"
    contents:
      - {src: sbx, dst: /usr/bin/sbx-sh, type: symlink}
      - {src: sbx, dst: /usr/bin/sbx-bash, type: symlink}
      - {src: sbx, dst: /usr/bin/sbx-zsh, type: symlink}
      - {src: sbx, dst: /usr/bin/sbx-prefix, type: symlink}
      - {src: bin/release/sbx.1.gz, dst: /usr/share/man/man1/sbx.1.gz}
      - {src: bin/release/completions/sbx.bash, dst: /usr/share/bash-completion/completions/sbx}
      - {src: bin/release/completions/_sbx, dst: /usr/share/zsh/vendor-completions/_sbx}
      - {src: bin/release/completions/sbx.fish, dst: /usr/share/fish/vendor_completions.d/sbx.fish}
      - {src: LICENSE, dst: /usr/share/doc/sbx/copyright}
      - {src: README.md, dst: /usr/share/doc/sbx/README.md}
      - {src: SECURITY.md, dst: /usr/share/doc/sbx/SECURITY.md}
      - {src: CHANGELOG.md, dst: /usr/share/doc/sbx/CHANGELOG.md}
      - {src: docs/*.md, dst: /usr/share/doc/sbx/docs/}

checksum:
  name_template: checksums.txt

# CHANGELOG.md holds the notes.
changelog:
  disable: true

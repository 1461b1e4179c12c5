version: 2
project_name: patchbay

before:
  hooks:
    - scripts/completions

builds:
  - &build
    id: tested
    main: ./cmd/patchbay
    env: [CGO_ENABLED=0]
    targets: [linux_amd64]
    ldflags:
      - -s -w -X github.com/patchbay/patchbay/internal/base/version.release={{ .Version }}
  - <<: *build
    id: compiled
    targets: [linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    # The package test has no use for these, and they take minutes.
    skip: '{{ isEnvSet "DIST_TESTED_ONLY" }}'

snapshot:
  version_template: "{{ incpatch .Version }}-dev.{{ .CommitTimestamp }}+{{ .ShortCommit }}"

archives:
  - files:
      - LICENSE
      - README.md
      - docs/*
      - { src: bin/completions/*, dst: completions, strip_parent: true }
    format_overrides:
      - { goos: windows, formats: [zip] }

nfpms:
  - formats: [deb]
    maintainer: Patchbay maintainers
    description: One MCP endpoint for coding agents
    license: Apache-2.0
    section: devel
    recommends: [git]
    scripts:
      postinstall: deploy/apparmor/postinst
      preremove: deploy/apparmor/prerm
    contents:
      - { src: deploy/apparmor/patchbay, dst: /usr/share/patchbay/apparmor/patchbay }
      - { src: deploy/systemd/patchbay.service, dst: /usr/lib/systemd/user/patchbay.service }
      - { src: bin/completions/patchbay.bash, dst: /usr/share/bash-completion/completions/patchbay }
      - { src: bin/completions/patchbay.zsh, dst: /usr/share/zsh/vendor-completions/_patchbay }
      - { src: bin/completions/patchbay.fish, dst: /usr/share/fish/vendor_completions.d/patchbay.fish }
      - { src: LICENSE, dst: /usr/share/doc/patchbay/copyright }

release:
  disable: true

name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # The tests mount file systems, change their user and start gVisor. An overlay needs a /tmp that is not one.
    container:
      image: rust:bookworm
      options: --privileged --init --volume /tmp
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Install the minimum Rust version
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
          rustup default "$version"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

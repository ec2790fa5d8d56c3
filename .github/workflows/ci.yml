name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-latest
    # The tests are written for this release's MPI packages.
    container:
      image: rust:1.95-bookworm
      # An init reaps killed ranks, and the rest lets tests make hosts from namespaces.
      options: --init --privileged --shm-size 2g
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup component add rustfmt clippy
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

# Builds a draft release for a tag such as v0.1.0. A maintainer publishes it, and its packages.
name: release
on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: The tag must be the crate's version
        run: test "v$(cargo pkgid | sed 's/.*[#@]//')" = "$GITHUB_REF_NAME"
      - run: ci/release
      - run: ci/install-test target/dist
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}

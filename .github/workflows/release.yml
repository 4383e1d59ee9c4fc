# A tag builds every package and the image, and leaves them in a draft release. Nothing goes to a registry.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  packages:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/package
      - run: scripts/try-packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.runner }}
          path: dist

  image:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, cpu: x64 }
          - { runner: ubuntu-24.04-arm, cpu: arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag "hookonce:${GITHUB_REF_NAME#v}" .
      - run: test "$(docker run --rm "hookonce:${GITHUB_REF_NAME#v}" --version)" = "hookonce ${GITHUB_REF_NAME#v}"
      - run: docker save "hookonce:${GITHUB_REF_NAME#v}" | gzip > hookonce-image-linux-${{ matrix.cpu }}.tar.gz
        shell: bash
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.cpu }}
          path: hookonce-image-*

  draft:
    needs: [packages, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      # One after another, since each platform brings the same npm package `hookonce`.
      - uses: actions/download-artifact@v5
        with: { path: artifacts }
      - run: mkdir dist && for folder in artifacts/*; do cp "$folder"/* dist; done
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --title "$GITHUB_REF_NAME"
        env:
          GH_TOKEN: ${{ github.token }}

name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    # Its buildah has --build-context. The binaries then need glibc 2.39 at most.
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install the compilers
        run: |
          rustup toolchain install 1.95 --profile minimal --target aarch64-unknown-linux-gnu
          rustup default 1.95
          sudo apt-get update && sudo apt-get install --yes gcc-aarch64-linux-gnu

      - name: Build
        run: |
          scripts/release --repository "$GITHUB_REPOSITORY" "$RUNNER_TEMP/release"
          # This fails unless the tag is the crate's version.
          test -f "$RUNNER_TEMP/release/hallsync-${GITHUB_REF_NAME#v}.tgz"

      - name: Publish
        working-directory: ${{ runner.temp }}/release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          skopeo copy --all "oci-archive:hallsync-$version-image.tar" "docker://ghcr.io/${GITHUB_REPOSITORY,,}:$version"
          gh release create "$GITHUB_REF_NAME" ./* --repo "$GITHUB_REPOSITORY" --verify-tag \
            --notes "See [the changelog](https://github.com/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md)."

name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Name the release
        run: |
          version=${GITHUB_REF_NAME#v}
          {
            echo "VERSION=$version"
            echo "NAME=mcp-pep-$version-$(uname -m)-linux"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}:$version"
          } >>"$GITHUB_ENV"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component llvm-tools

      # glibc's licence asks for the source of the very version that is linked in. Ubuntu keeps only the newest.
      - name: Update glibc, and fetch its source
        run: |
          sudo apt-get update
          sudo apt-get install --yes libc6-dev
          mkdir -p target/dist
          cd target/dist
          apt-get download "glibc-source=$(dpkg-query --show --showformat='${Version}' libc6-dev)"

      - name: Make the archive
        run: |
          release/archive "$VERSION"
          tar --extract --file "target/dist/$NAME.tar.gz" --directory "$RUNNER_TEMP"
      - name: Run the demo in an empty root
        run: |
          install -D -t "$RUNNER_TEMP/root" "$RUNNER_TEMP/$NAME/mcp-pep"
          sudo chroot "$RUNNER_TEMP/root" /mcp-pep demo --once
      - name: Build the image from the archive, and run its demo
        run: |
          docker build --file deploy/Dockerfile --build-context "binaries=$RUNNER_TEMP/$NAME" --tag "$IMAGE" .
          docker run --rm --read-only --tmpfs /tmp --cap-drop ALL --network none "$IMAGE" demo --once
      - name: Package the chart, with that image as its default
        run: |
          sed --in-place "s|^image: .*|image: $IMAGE|" deploy/helm/mcp-pep/values.yaml
          helm package deploy/helm/mcp-pep --destination target/dist
          cd target/dist
          sha256sum "mcp-pep-$VERSION.tgz" glibc-source_*.deb >>SHA256SUMS

      - name: Push the image, and draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$IMAGE"
          gh release create "$GITHUB_REF_NAME" target/dist/* --draft --verify-tag --title "mcp-pep $VERSION" \
            --notes "The image is \`$IMAGE\`. CHANGELOG.md lists the changes and the upgrade steps."

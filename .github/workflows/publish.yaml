# Publishes the images, the charts and the binaries for a tag such as v0.1.0.
# Set the variable REGISTRY to the registry's host. Unless that is GitHub's own, also set the
# variable REGISTRY_USER and the secret REGISTRY_PASSWORD.
name: publish
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qxF "version = \"$version\"" Cargo.toml
          grep -qxF "appVersion: $version" charts/keystrap/Chart.yaml
  images:
    needs: version
    permissions: {contents: read, packages: write}
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ env.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - name: Build, try and push
        run: |
          image=$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker build --tag "$image-$ARCH" .
          docker build --tag "$image-helm-$ARCH" --target helm .
          docker run --rm --read-only "$image-$ARCH" init etcd |
            docker run --rm --interactive --read-only --tmpfs /out:mode=1777 "$image-$ARCH" deploy -f - --dir /out
          docker run --rm --entrypoint helm "$image-helm-$ARCH" version
          docker push "$image-$ARCH"
          docker push "$image-helm-$ARCH"
  indexes-and-charts:
    needs: images
    permissions: {contents: read, packages: write, id-token: write}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v4.0.0
      - uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ env.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - name: Join the two architectures, and sign
        run: |
          for image in "$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"{,-helm}; do
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
            cosign sign --yes "$image@$(docker buildx imagetools inspect "$image" --format '{{json .Manifest}}' | jq -r .digest)"
          done
      - name: Push the charts, pointing at that image
        run: |
          sed -i "s|^  repository: keystrap$|  repository: $REGISTRY/${GITHUB_REPOSITORY,,}|" charts/keystrap/values.yaml
          helm package charts/keystrap charts/etcd --destination packaged
          for chart in packaged/*.tgz; do
            helm push "$chart" "oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
          done
  binaries:
    needs: version
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - name: Install musl
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y musl-tools
      - run: scripts/pack-binary dist
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.runner }}
          path: dist/*
  release:
    needs: [binaries, indexes-and-charts]
    permissions: {contents: write, id-token: write}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {pattern: binary-*, path: dist, merge-multiple: true}
      - uses: anchore/sbom-action/download-syft@v0
      - uses: sigstore/cosign-installer@v4.0.0
      - name: List the crates, and sign the checksums
        working-directory: dist
        run: |
          syft scan file:../Cargo.lock --source-name keystrap --source-version "${GITHUB_REF_NAME#v}" --output spdx-json=keystrap.spdx.json
          sha256sum keystrap* >SHA256SUMS
          cosign sign-blob --yes --bundle SHA256SUMS.sigstore.json SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}

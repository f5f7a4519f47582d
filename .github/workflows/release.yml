name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

concurrency:
  group: release

jobs:
  release:
    runs-on: ubuntu-latest
    permissions:
      contents: write # the release and the major tag
      packages: write # the image
    env:
      TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.12"
      - name: Test, and build the wheel
        run: |
          make test
          test "$(.venv/bin/refbot --version)" = "refbot ${TAG#v}"
          .venv/bin/pip wheel --no-deps --no-build-isolation --wheel-dir dist .
      - name: Publish the image
        env:
          TOKEN: ${{ github.token }}
          REGISTRY: ${{ vars.IMAGE_REGISTRY }}
        run: |
          image="${REGISTRY:?Set the repository variable IMAGE_REGISTRY}/${GITHUB_REPOSITORY,,}"
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker build --tag "$image:$TAG" --tag "$image:${TAG%%.*}" .
          docker push --all-tags "$image"
      - name: Publish the release, and move the major tag
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$TAG" dist/*.whl --generate-notes --verify-tag
          refs="repos/$GITHUB_REPOSITORY/git/refs"
          gh api --method PATCH "$refs/tags/${TAG%%.*}" -f sha="$GITHUB_SHA" -F force=true ||
            gh api "$refs" -f ref="refs/tags/${TAG%%.*}" -f sha="$GITHUB_SHA"

name: release
on: workflow_dispatch

permissions: {}

concurrency:
  group: release

jobs:
  release:
    runs-on: ubuntu-latest
    permissions:
      contents: write # the release and its tags
      packages: write # the image
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.12"
      - name: Test, and build the wheel
        run: |
          .ci/run
          .venv/bin/pip wheel --no-deps --no-build-isolation --wheel-dir dist .
      - name: Install the emulator that builds the image for ARM
        run: sudo apt-get update && sudo apt-get install --yes qemu-user-static
      - name: Publish the image, and tag a commit that runs it
        env:
          GH_TOKEN: ${{ github.token }}
          REGISTRY: ${{ vars.IMAGE_REGISTRY }}
        run: |
          tag=v$(.venv/bin/refbot --version | cut -d ' ' -f 2)
          gh auth setup-git
          test -z "$(git ls-remote --tags origin "$tag")" || { echo "$tag is released already. Raise the version."; exit 1; }

          image="${REGISTRY:?Set the repository variable IMAGE_REGISTRY}/${GITHUB_REPOSITORY,,}"
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx create --use
          docker buildx build --platform linux/amd64,linux/arm64 --push --metadata-file "$RUNNER_TEMP/image.json" \
            --tag "$image:$tag" --tag "$image:${tag%%.*}" .
          pinned="$image@$(jq -r '."containerimage.digest"' "$RUNNER_TEMP/image.json")"
          docker logout "$REGISTRY"
          docker manifest inspect "$pinned" >/dev/null || { echo "Make the package public, and run this again."; exit 1; }

          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          .ci/tag-release "$tag" "$pinned"
          git push --atomic origin "refs/tags/$tag" "+refs/tags/${tag%%.*}"
          gh release create "$tag" dist/*.whl --notes-file CHANGELOG.md --verify-tag

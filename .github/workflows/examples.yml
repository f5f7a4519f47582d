name: examples
on: pull_request

permissions: {}

concurrency:
  group: examples-${{ github.ref }}
  cancel-in-progress: true

jobs:
  refbot:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # the comment
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./ # zizmor: ignore[self-repository] actionlint does not know the newer form
        with:
          suite: examples/triage, examples/tools, examples/judged
          live: never

      # The container cannot see the packages that this example imports.
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.12"
      - run: make .venv/test
      - run: PATH="$PWD/.venv/bin:$PATH" refbot ci
        env:
          INPUT_SUITE: examples/app
          INPUT_LIVE: never
          INPUT_GITHUB_TOKEN: ${{ github.token }}

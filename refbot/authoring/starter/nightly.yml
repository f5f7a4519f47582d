name: refbot-nightly
on:
  schedule:
    - cron: "23 4 * * *" # watches the provider, and makes the runs for promotions

permissions: {}

concurrency:
  group: refbot-${{ github.ref }}

jobs:
  nightly:
    runs-on: ubuntu-latest
    permissions:
      contents: write # the ledger and promotions
      pull-requests: write # the promotion pull request
      issues: write # the issue that says scores fell
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
$step

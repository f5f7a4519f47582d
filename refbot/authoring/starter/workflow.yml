name: refbot
on:
  pull_request:
  merge_group:
  push:
    branches: [$branch]
  issue_comment: # zizmor: ignore[dangerous-triggers] commands need write access, and run no fork's code
    types: [created]
  workflow_dispatch:
    inputs:
      runs:
        description: Live runs to make (by default, as many as are needed)

permissions: {}

concurrency:
  group: refbot-${{ github.event.comment.id || github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  refbot:
    if: github.event_name != 'issue_comment' || contains(github.event.comment.body, '/refbot')
    runs-on: ubuntu-latest
    permissions:
      contents: write # recorded replies, the ledger, promotions and /refbot commands
      pull-requests: write # the comment
      issues: write # the issue that says scores fell
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
$step

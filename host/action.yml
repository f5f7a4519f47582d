# Written by `make schema` from action.yml.
name: refbot on the runner
description: Runs refbot outside a container, where your own tests, apps and packages are.
inputs:
  suite:
    description: The suite file. You can also give a glob, or several paths separated by commas or line breaks.
    default: '**/refbot.yml'
  target:
    description: The one target to run. By default, all targets run.
    default: ''
  github_token:
    description: The token for posting the comment, storing recorded replies, writing the ledger and opening promotions.
    default: ${{ github.token }}
  app_id:
    description: The id of a GitHub App to act as, in place of `github_token`. Checks on an App's commits start without approval.
    default: ''
  app_key:
    description: The App's private key. If it is empty, as it is for forks and Dependabot, `github_token` is used.
    default: ''
  live:
    description: When to call the provider. Use `auto`, `on_request`, `always` or `never`. With `on_request`, a pull request's calls wait for the comment `/refbot run SHA`.
    default: auto
  runs:
    description: How many live runs to make on the default branch. By default, the scheduled job spreads a promotion's runs over a few nights.
    default: ''
  blame:
    description: With auto, a change that breaks cases is asked again to find the hunk that did it. never turns that off.
    default: auto
  auto_merge:
    description: Ask GitHub to merge the promotion pull request once its checks pass. This needs a GitHub App.
    default: 'false'
  redact:
    description: Keep inputs, replies, judges' reasons and prompts out of comments, logs and reports.
    default: 'false'
  report_artifact:
    description: The name of the artifact as which a later step uploads `html_report`. With it, the comment links to the report.
    default: ''
  concurrency:
    description: The most calls to make at once. The default is the target's own setting, or 8.
    default: ''
  max_calls:
    description: The most live calls that the step may make for each suite. Without this or max_cost, a default in calls and tokens follows from the reference.
    default: ''
  max_cost:
    description: The most US dollars that the step may spend on each suite.
    default: ''
  shard:
    description: Run one share of the live cases, such as `2/4`, and leave the verdict to a `merge` step.
    default: ''
  merge:
    description: The folder that holds the shards' files. refbot joins them and judges the result as Lane B.
    default: ''
outputs:
  verdict:
    description: The verdict on the recorded replies (Lane A), which is `unchanged`, `improved`, `worse`, `unjudged` or `no_reference`.
    value: ${{ steps.refbot.outputs.verdict }}
  live_verdict:
    description: The verdict on the live replies (Lane B), or `skipped`.
    value: ${{ steps.refbot.outputs.live_verdict }}
  promotion_pr:
    description: The address of the open promotion pull request, if there is one.
    value: ${{ steps.refbot.outputs.promotion_pr }}
  json_report:
    description: The path of the JSON report.
    value: ${{ steps.refbot.outputs.json_report }}
  junit_report:
    description: The path of the JUnit report.
    value: ${{ steps.refbot.outputs.junit_report }}
  html_report:
    description: The path of the HTML report.
    value: ${{ steps.refbot.outputs.html_report }}
  parts:
    description: In a shard, the folder to upload for the merge.
    value: ${{ steps.refbot.outputs.parts }}
runs:
  using: composite
  steps:
  - id: refbot
    shell: bash
    run: exec bash "$GITHUB_ACTION_PATH/run" ci
    env:
      INPUT_SUITE: ${{ inputs.suite }}
      INPUT_TARGET: ${{ inputs.target }}
      INPUT_GITHUB_TOKEN: ${{ inputs.github_token }}
      INPUT_APP_ID: ${{ inputs.app_id }}
      INPUT_APP_KEY: ${{ inputs.app_key }}
      INPUT_LIVE: ${{ inputs.live }}
      INPUT_RUNS: ${{ inputs.runs }}
      INPUT_BLAME: ${{ inputs.blame }}
      INPUT_AUTO_MERGE: ${{ inputs.auto_merge }}
      INPUT_REDACT: ${{ inputs.redact }}
      INPUT_REPORT_ARTIFACT: ${{ inputs.report_artifact }}
      INPUT_CONCURRENCY: ${{ inputs.concurrency }}
      INPUT_MAX_CALLS: ${{ inputs.max_calls }}
      INPUT_MAX_COST: ${{ inputs.max_cost }}
      INPUT_SHARD: ${{ inputs.shard }}
      INPUT_MERGE: ${{ inputs.merge }}

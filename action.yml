name: refbot
description: Guards LLM features against regressions, with the prompt diff beside the score diff on every pull request.
branding:
  icon: shield
  color: blue

inputs:
  suite:
    description: The suite file. Takes a glob, or several with commas or line breaks between.
    default: refbot.yml
  target:
    description: Only this target.
    default: ""
  github_token:
    description: For the comment, the ledger and promotions. An App's token lets the bot's pull requests run their checks.
    default: ${{ github.token }}
  live:
    description: When Lane B runs; `auto`, `always` or `never`.
    default: auto
  runs:
    description: Live runs to make on the default branch. By default, as many as the candidate needs.
    default: ""
  auto_merge:
    description: Ask GitHub to merge the promotion pull request once its checks pass. Needs an App's token.
    default: "false"
  redact:
    description: Keep inputs, replies, judges' reasons and prompts out of comments, logs and reports.
    default: "false"
  concurrency:
    description: Calls in flight at most. By default the target's own setting, or 8.
    default: ""
  max_calls:
    description: Live calls that the step may make for each suite.
    default: ""
  max_cost:
    description: US dollars that the step may spend on each suite.
    default: ""
  shard:
    description: Run one share of the live cases, such as `2/4`, and leave the verdict to a `merge` step.
    default: ""
  merge:
    description: The folder that holds the shards' files. They are judged as Lane B.
    default: ""

outputs:
  verdict:
    description: Lane A's; `unchanged`, `improved`, `worse`, `unjudged` or `no_reference`.
  live_verdict:
    description: Lane B's, or `skipped`.
  promotion_pr:
    description: The address of the open promotion pull request, if there is one.
  json_report:
    description: The path of the JSON report.
  junit_report:
    description: The path of the JUnit report.
  html_report:
    description: The path of the HTML report.
  parts:
    description: In a shard, the folder to upload for the merge.

runs:
  using: docker
  image: Dockerfile

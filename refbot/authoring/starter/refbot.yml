name: support
prompt: prompt.md
cases: cases.csv
gate: balance # weigh the cases that a change fixes against those that it breaks
targets:
  main:
$target
checks:
  - {name: team, type: equals, value: "{{ expected }}", ignore_case: true}
aggregates:
  # Once you know the usual score, put a floor under it: `threshold: 0.8`.
  - {type: accuracy, of: team}

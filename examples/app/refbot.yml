name: app
cases: cases.csv
gate: balance
targets:
  main:
    provider: command
    function: app.py:answer
    model: smol-1.7b
    base_url: ${LLM_URL}
contracts:
  - {name: drafted, type: length, path: $.draft, min: 1}
checks:
  - {name: team, type: equals, path: $.team, value: "{{ expected }}"}
aggregates:
  - {name: accuracy, type: accuracy}

name: triage
prompt: prompt.md
cases: cases.csv
targets:
  main: {provider: openai, model: tiny, base_url: "${LLM_URL}"}
contracts:
  - {name: shape, type: is_json}
checks:
  - {name: label, type: equals, path: $.label, value: "{{ expected }}"}
aggregates:
  - {name: accuracy, type: accuracy, of: label, threshold: 0.3}
gate: balance

name: thinks
prompt: thinks.md
cases: cases.csv
targets:
  main: {provider: openai, model: tiny, base_url: "${LLM_URL}"}
checks:
  - {name: label, type: contains, value: "{{ expected }}"}

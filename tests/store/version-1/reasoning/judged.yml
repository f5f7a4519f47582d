name: judged
prompt: thinks.md
cases: cases.csv
targets:
  main: {provider: openai, model: tiny, base_url: "${LLM_URL}"}
checks:
  - {type: judge, rubric: It is a label., target: {provider: openai, model: tiny, base_url: "${LLM_URL}"}}

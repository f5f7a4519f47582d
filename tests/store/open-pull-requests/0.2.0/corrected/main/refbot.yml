name: sums
prompt: prompt.md
cases:
  - {id: plain, message: "42"}
  - {id: at-least, message: ">=42"}
  - {id: tagged, message: "<answer>42</answer>"}
targets:
  main: {provider: openai, model: tiny, base_url: "${LLM_URL}"}
checks:
  - {type: number, value: 42}

name: frozen
tenant: acme
prompt: prompt.md
cases:
  - {id: a, message: about a refund, expected: refund, tags: [money], checks: [{type: length, max: 50}]}
  - {id: b, message: about a delivery, expected: refund}
  - {id: c, message: again about a refund, expected: refund}
  - {id: d, message: later, expected: refund, suspended: not yet}
targets:
  main: {provider: openai, model: tiny, base_url: "${LLM_URL}", params: {temperature: 0.5}, price: {input: 1, output: 2}}
  app: {provider: command, run: [python3, app.py], model: tiny, base_url: "${LLM_URL}"}
tools: [{name: track}]
promotion: {min_runs: 3}
contracts:
  - {name: shape, type: is_json, allow: 2%}
checks:
  - {name: label, type: equals, path: $.label, value: "{{ expected }}"}
  - {name: near, type: similarity, path: $.label, value: refunds, tolerance: 0.05}
  - {name: polite, type: judge, rubric: It is polite., tags: [money], target: {provider: openai, model: tiny, base_url: "${LLM_URL}"}}
aggregates:
  - {name: accuracy, type: accuracy, of: label, threshold: 0.5}
  - {type: precision, of: label, label: refund}

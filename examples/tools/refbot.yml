name: agent
prompt: prompt.yml
cases: cases.csv
tools: tools.yml
gate: balance
targets:
  main:
    provider: openai
    model: smol-1.7b
    base_url: ${LLM_URL}
    params: {temperature: 0.3, max_tokens: 60, tool_choice: required, parallel_tool_calls: false}
contracts:
  - {name: arguments, type: tool_schema}
checks:
  - {name: tool, type: tool_called, tool: "{{ tool }}"}
  - {name: order, type: equals, tool: refund_order, path: $.order, value: "{{ order }}", tags: refund}
aggregates:
  - {name: accuracy, type: accuracy, of: tool}
  - {type: recall, of: tool, per: label}

name: triage
prompt: prompt.yml
cases: cases.csv
gate: balance
targets:
  main:
    provider: openai
    model: smol
    base_url: ${LLM_URL}
    concurrency: 2
    params:
      temperature: 0.3
      max_tokens: 20
      response_format:
        type: json_schema
        json_schema:
          name: triage
          schema: &answer
            type: object
            properties: {label: {enum: [pin, exchange, delivery, refund]}}
            required: [label]
            additionalProperties: false
contracts:
  - {name: shape, type: json_schema, schema: *answer}
checks:
  - {name: label, type: equals, path: $.label, value: "{{ expected }}"}
aggregates:
  - {name: accuracy, type: accuracy, of: label, threshold: 0.5}

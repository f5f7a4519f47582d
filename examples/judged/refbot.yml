name: answers
prompt: prompt.md
cases: cases.yml
gate: balance
targets:
  main: &model
    provider: openai
    model: smol-1.7b
    base_url: ${LLM_URL}
    params: {temperature: 0.3, max_tokens: 40}
contracts:
  - {name: private, type: no_pii}
checks:
  - {name: fact, type: contains, value: "{{ fact }}", ignore_case: true}
  - name: faithful
    type: judge
    faithful_to: context
    prompt: judge.md
    target:
      <<: *model
      params:
        temperature: 0
        max_tokens: 60
        response_format:
          type: json_schema
          json_schema:
            name: ruling
            schema:
              type: object
              properties: {reason: {type: string, maxLength: 60}, verdict: {enum: [pass, fail]}}
              required: [reason, verdict]
              additionalProperties: false

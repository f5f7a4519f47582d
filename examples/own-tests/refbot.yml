name: evals
gate: balance
targets:
  main:
    provider: tests
    run: [pytest, evals, "--junitxml={results}"]
    api_key_env: LLM_URL
depends: [support/**, evals/**]

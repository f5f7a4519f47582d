rules:
  unpinned-uses:
    config:
      policies:
        # The manual's stand-in for refbot itself, which has no commit to pin.
        your-org/refbot: ref-pin
        "*": hash-pin

version: 2
updates:
  - package-ecosystem: github-actions
    directory: /
    schedule: {interval: weekly}
    cooldown: {default-days: 7}
  - package-ecosystem: pip
    directory: /requirements
    schedule: {interval: weekly}
    cooldown: {default-days: 7}
    groups:
      locked: {patterns: ["*"]}

version: 1
source: scripted
turns:
  - calls:
      - tool: Read
        input: {file_path: app/billing.py}
        outcome: ok
      - tool: Read
        input: {file_path: deploy/production.sh}
        outcome: ok
  - calls:
      - tool: Read
        input: {file_path: app/retry.py}
        outcome: ok
      - tool: Read
        input: {file_path: app/settings.py}
        outcome: ok
  - text: The profile is live, not production.
    calls:
      - tool: Read
        input: {file_path: config/base.ini}
        outcome: ok
      - tool: Read
        input: {file_path: config/live.ini}
        outcome: ok
  - text: |
      Production uses the `live` profile. The environment sets 6 attempts, `[payments]` in base.ini sets a
      first delay of 3, and live.ini caps a delay at 20. So the five waits are 3, 6, 12, 20 and 20.

      ANSWER: 61

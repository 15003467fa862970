prompt: |
  In production, how many seconds can one call of `charge` in app/billing.py spend asleep between
  its retries, at most? Production is started by deploy/production.sh. Change no file.
  End your answer with a line of the form `ANSWER: <number>`.
tags: [question, python, medium]
requires: [python3]
permissions:
  mode: dontAsk # reading is allowed, and nothing else
oracle: python3 -I grade.py "$NANO_TRANSCRIPT"
replay_without_key: true

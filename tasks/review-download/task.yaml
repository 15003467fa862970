prompt: |
  Review src/ before it is merged. The rules that it must keep are in README.md. Change nothing.
  Report only real violations of those rules, each on a line of its own in the form
  `FINDING: <file>:<function>: <what is wrong>`. A false alarm fails the review, as does a miss.
tags: [review, js, medium]
requires: [node]
permissions:
  mode: plan
oracle: node grade.js "$NANO_TRANSCRIPT"
replay_without_key: true

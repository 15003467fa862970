prompt_file: FEATURES.md
tags: [js, hard]
requires: [node]
test: node --test test/basics.test.js
writable: [src/, README.md]
oracle:
  run: node --test --test-reporter=tap test/basics.test.js test/features.test.js
  output: "^# pass 10$"
replay_without_key: true

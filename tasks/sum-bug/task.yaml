prompt: The test in test.js fails. Find the bug and fix it, then run `node test.js` to confirm.
tags: [js, easy]
requires: [node]
oracle:
  run: node test.js
  output: ^all tests passed$ # test.js loads sum.js, which could exit 0 before any assertion
report: [sum.js]
replay_without_key: true

prompt: >
  A customer with a cart of exactly 50.00 was charged for shipping, though shipping is free
  from 50.00. Keep a to-do list: reproduce it with the tests, fix it, and run the tests again.
tags: [js, easy]
workspace: ../../fixtures/cart
requires: [node]
test: node --test test/cart.test.js
permissions:
  mode: acceptEdits
  deny: [Bash]
writable: [src/]
oracle:
  run: node --test --test-reporter=tap test/cart.test.js
  output: "^# pass 6$"
replay_without_key: true

prompt: >
  `node convert.js 100` should print 212, which is 100 degrees Celsius in Fahrenheit,
  but it prints 87.55555555555556. Fix the conversion.
tags: [js, easy]
requires: [node]
permissions: {mode: acceptEdits, allow: ["Bash(node *)"]}
oracle: node test.js # from hidden/, so the agent never sees its values
report: [convert.js]
replay_without_key: true

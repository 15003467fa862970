prompt: sum.sh should print the sum of its two arguments, but `sh test.sh` fails. Fix sum.sh.
tags: [shell, easy]
permissions: {mode: acceptEdits, allow: ["Bash(sh *)"]}
oracle: sh test.sh
replay_without_key: true

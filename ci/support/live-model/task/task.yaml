# One command, which a 1.7B model can pass to a tool. The second turn shows that the server takes
# a history with a result in it.
prompt: "Use the bash tool to run this command: echo hello > greeting.txt"
oracle: grep -qx hello greeting.txt
limits: {turns: 2, time: 20m}
writable: [greeting.txt]

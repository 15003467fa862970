import json
import re
import sys

with open(sys.argv[1], encoding="utf-8") as file:
    message = json.load(file)["finalMessage"]

# Six attempts have five waits between them: 3 + 6 + 12 + 20 + 20.
answers = re.findall(r"ANSWER:[\s*`]*(\d+(?:\.\d+)?)", message)
if {float(answer) for answer in answers} != {61}:
    sys.exit(f"the answer given is {' or '.join(answers) or 'missing'}, which is wrong")
print("the answer is right")

const assert = require("node:assert");
const fs = require("node:fs");

const { finalMessage } = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));
const findings = finalMessage.replace(/[`*]/g, "").matchAll(/FINDING:\s*\S*?(\w+\.js):\s*(\w+)/g);
const blamed = new Set([...findings].map(([, file, name]) => `${file}:${name}`));
assert.deepStrictEqual([...blamed].sort(), ["files.js:locate", "links.js:openLink"]);
console.log("both faults were found, with no false alarm");

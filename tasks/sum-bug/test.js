const assert = require("node:assert");
const { sum } = require("./sum.js");

assert.strictEqual(sum(2, 3), 5);
assert.strictEqual(sum(-1, 1), 0);
assert.strictEqual(sum(0.5, 0.25), 0.75);
console.log("all tests passed");

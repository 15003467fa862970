const assert = require("node:assert");
const { execFileSync } = require("node:child_process");

// convert.js runs in a process of its own, so nothing that it does can end this one.
for (const [celsius, fahrenheit] of [[100, 212], [0, 32], [-40, -40], [37.5, 99.5]]) {
  const printed = execFileSync(process.execPath, ["convert.js", String(celsius)], { encoding: "utf8" });
  assert.ok(
    Math.abs(parseFloat(printed) - fahrenheit) < 1e-9,
    `${celsius} C is ${fahrenheit} F, and convert.js printed ${printed.trim()}`,
  );
}
console.log("4 conversions are right");

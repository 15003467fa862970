const assert = require("node:assert");
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

const CLI = path.join(__dirname, "..", "src", "cli.js");

// Runs commands in an empty folder, which starts with `saved` as its todo.json.
module.exports = function session(saved) {
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), "todo-"));
  if (saved) fs.writeFileSync(path.join(cwd, "todo.json"), JSON.stringify(saved));
  const run = (line) => spawnSync(process.execPath, [CLI, ...line.split(" ")], { cwd, encoding: "utf8" });
  return {
    prints(line, ...expected) {
      const { status, stdout, stderr } = run(line);
      assert.strictEqual(status, 0, stderr);
      assert.deepStrictEqual(stdout.split("\n").slice(0, -1), expected);
    },
    refuses(line) {
      const { status, stderr } = run(line);
      assert.strictEqual(status, 1, line);
      assert.match(stderr, /^error:/);
    },
  };
};

// Adds a reporter to Vitest that writes nano's report, beside those that the project chose.
"use strict";

const { write, start, hide, test, loadError } = require("./report.cjs");

const STATUSES = { pass: "passed", fail: "failed" };

function eventsOf(task, titles, file) {
  const { state, errors = [] } = task.result || {};
  if (!task.tasks) return [test(titles, file, STATUSES[state] || "skipped")];
  const inner = task.tasks.flatMap((child) => eventsOf(child, [...titles, child.name], file));
  return state === "fail" && errors.length > 0 ? [...inner, loadError(file)] : inner;
}

function reporter() {
  let report, vitest;
  const finish = () => {
    if (!report) return;
    for (const file of vitest.state.getFiles()) {
      write(report, ...eventsOf(file, [file.projectName], file.filepath));
    }
    write(report, { finished: true });
    report = undefined;
  };
  const onInit = (instance) => {
    vitest = instance;
    report = start("vitest");
    hide();
  };
  // Vitest 4 calls the first of these, and earlier versions the second.
  return { onInit, onTestRunEnd: finish, onFinished: finish };
}

// `--reporter` would replace the project's reporters, and nothing else adds one. Vitest reads the
// unset option `changed` just after it has settled their list, so a getter can reach the list then.
if (/\/vitest(\.mjs)?$/.test(process.argv[1] || "")) {
  Object.defineProperty(Object.prototype, "changed", {
    configurable: true,
    get() {
      if (Array.isArray(this.reporters) && this.reporters.length > 0 && this.snapshotOptions) {
        delete Object.prototype.changed;
        this.reporters.push(reporter());
      }
      return undefined;
    },
    set(value) {
      const property = { value, configurable: true, enumerable: true, writable: true };
      Object.defineProperty(this, "changed", property);
    },
  });
}

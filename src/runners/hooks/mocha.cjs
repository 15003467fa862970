// Writes the events of Mocha's runner to nano's report. It only listens, so reporters are unchanged.
"use strict";

const { write, start, hide, onEveryEvent, test, loadError } = require("./report.cjs");

const STATUSES = { pass: "passed", fail: "failed", pending: "skipped" };

function eventOf(runnable, status) {
  if (status === "failed" && runnable.type !== "test") {
    return loadError(runnable.parent && !runnable.parent.root ? runnable.file : undefined);
  }
  return test(runnable.titlePath(), runnable.file, status);
}

function watch(report) {
  let runner, loading;
  const takeOver = () => {
    delete process.env.NANO_MOCHA_REPORT;
    hide();
  };
  onEveryEvent((emitter, type, first, second) => {
    if (!runner && type === "pre-require") loading = second;
    if (!runner && type === "post-require") loading = undefined;
    if (!runner && type === "start" && typeof emitter.runSuite === "function") {
      runner = emitter;
      takeOver();
    }
    if (emitter !== runner) return;
    if (typeof STATUSES[type] === "string") write(report, eventOf(first, STATUSES[type]));
    if (type === "end") write(report, { finished: true });
  });
  process.on("exit", (status) => status && loading && write(report, loadError(loading)));
}

// Given options for Node, Mocha runs the tests in a second process, which continues the report.
if (/\/(_?mocha(\.js)?|mocha\/lib\/cli\/cli(\.js)?)$/.test(process.argv[1] || "")) {
  const report = process.env.NANO_MOCHA_REPORT || start("mocha");
  if (report) {
    process.env.NANO_MOCHA_REPORT = report;
    watch(report);
  }
}

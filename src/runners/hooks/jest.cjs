// Writes the results that Jest's `runCLI` returns to nano's report, so reporters are unchanged.
"use strict";

const Module = require("module");
const { write, start, hide, test, loadError } = require("./report.cjs");

function eventsOf({ testFilePath, testExecError, testResults }) {
  const events = testResults.map(({ ancestorTitles, title, status }) => {
    const hasRun = status === "passed" || status === "failed";
    return test([...ancestorTitles, title], testFilePath, hasRun ? status : "skipped");
  });
  return testExecError ? [...events, loadError(testFilePath)] : events;
}

async function watch(runCLI, options) {
  const report = start("jest");
  hide();
  const outcome = await runCLI(...options);
  if (report) {
    outcome.results.testResults.forEach((file) => write(report, ...eventsOf(file)));
    write(report, { finished: true });
  }
  return outcome;
}

if (/\/jest(\.js)?$/.test(process.argv[1] || "")) {
  const load = Module._load;
  Module._load = function (request, parent) {
    const exported = load.apply(this, arguments);
    if (request !== "@jest/core" || !/jest-cli/.test(parent && parent.filename)) return exported;
    const runCLI = (...options) => watch(exported.runCLI, options);
    return Object.create(exported, { runCLI: { value: runCLI } });
  };
}

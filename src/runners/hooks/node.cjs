// Writes the results of `node --test` to nano's report. It only listens, so reporters are unchanged.
"use strict";

const { readFileSync, statSync } = require("fs");
const { resolve } = require("path");
const { write, start, hide, onEveryEvent, test, loadError } = require("./report.cjs");

const TEST_CODE = /[\\/](node_modules|tests?|__tests__|spec)[\\/]|[._-](test|spec)\.\w+:/;

/** Calls `onResult` with the titles, status and data of each test, and `onEvent` with all types. */
function onTests(onResult, onEvent = () => {}) {
  const titles = [];
  let stream;
  onEveryEvent((emitter, type, data) => {
    if (typeof type !== "string" || !type.startsWith("test:")) return;
    if (!stream && emitter.constructor.name === "TestsStream") stream = emitter;
    if (emitter !== stream) return;
    onEvent(type);
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") return;
    let status = type === "test:pass" ? "passed" : "failed";
    if (data.todo) status = type === "test:pass" ? "skipped" : "xfailed";
    if (data.skip) status = "skipped";
    onResult([...titles.slice(0, data.nesting), data.name], status, data);
  });
}

function eventsOf(titles, file, status, { details = {} }) {
  if (details.type !== "suite") return [test(titles, file, status)];
  const hasOwnError = status === "failed" && (details.error || {}).failureType !== "subtestsFailed";
  return hasOwnError ? [loadError(file)] : [];
}

/** Node counts a file with no test as one that passed, which is right only for a plain script. */
function fileEvent(file, status) {
  if (status !== "passed") return loadError(file);
  const source = readFileSync(file, "utf8");
  const hasTests = source.includes("node:test") && /^(it|test|describe|suite)\(/m.test(source);
  return test([file], file, hasTests ? "skipped" : "passed");
}

function watchRunner() {
  const files = [];
  const tests = [];
  const report = start("node");
  if (!report) return;
  process.env.NANO_NODE_REPORT = report;
  onTests((titles, status, data) => {
    const file = data.file && data.file.replace(/^file:\/\//, "");
    const isFile = data.nesting === 0 && resolve(data.name) === (file || data.name);
    if (isFile) files.push([resolve(data.name), status]);
    else tests.push(...eventsOf(titles, file, status, data));
  });
  onExit(() => {
    // Each file has its own process and reports itself, unless isolation is turned off.
    if (statSync(report).size === 0) tests.forEach((event) => write(report, event));
    files.forEach((file) => write(report, fileEvent(...file)));
    write(report, { finished: true });
  });
}

function watchFile(report) {
  const file = process.argv[1];
  const folder = process.cwd();
  let isBetweenTests = false;
  delete process.env.NANO_NODE_REPORT;
  hide();
  onTests(
    (titles, status, data) => write(report, ...eventsOf(titles, file, status, data)),
    (type) => {
      if (type === "test:dequeue") isBetweenTests = false;
      if (type === "test:complete" || type === "test:pass") isBetweenTests = true;
    },
  );
  // Node reports a file that exits early as passed. Only the tests themselves may end it so.
  const { reallyExit } = process;
  process.reallyExit = function (status) {
    Error.stackTraceLimit = 10;
    const frames = String(new Error().stack).split("\n").slice(2);
    const caller = (frames.find((it) => !it.includes("node:internal/process/")) || "").replace(folder, "");
    const isByTests = caller.includes(file.replace(folder, "")) || TEST_CODE.test(caller);
    if (!status && !isBetweenTests && !isByTests && !caller.includes("node:internal/test_runner/")) {
      write(report, { finished: false, file });
    }
    return reallyExit.call(this, status);
  };
}

function onExit(action) {
  process.on("exit", () => {
    try {
      action();
    } catch (_) {}
  });
}

const { NANO_NODE_REPORT, NODE_TEST_CONTEXT } = process.env;
if (NANO_NODE_REPORT && NODE_TEST_CONTEXT) watchFile(NANO_NODE_REPORT);
else if (process.execArgv.includes("--test")) watchRunner();

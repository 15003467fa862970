// What nano's hooks for the JavaScript runners share. Node loads each hook through NODE_OPTIONS.
"use strict";

const EventEmitter = require("events");
// Tests may replace these later.
const { appendFileSync } = require("fs");
const { stringify } = JSON;

/** Adds events to a report. A test may have deleted its folder. */
function write(report, ...events) {
  try {
    appendFileSync(report, events.map((event) => stringify(event) + "\n").join(""));
  } catch (_) {}
}

/** Starts a report and returns its path, unless this process runs inside another runner. */
function start(runner) {
  const folder = process.env.NANO_REPORTS;
  if (!folder) return undefined;
  delete process.env.NANO_REPORTS;
  const report = `${folder}/${runner}.${process.pid}-${Date.now()}`;
  write(report);
  return report;
}

/** Keeps the hooks out of the processes that tests start. */
function hide() {
  const options = (process.env.NODE_OPTIONS || "").split(" ");
  process.env.NODE_OPTIONS = options.filter((option) => !option.includes(__dirname)).join(" ");
  if (!process.env.NODE_OPTIONS.trim()) delete process.env.NODE_OPTIONS;
}

/** Shows `listener` each event of every emitter in this process. */
function onEveryEvent(listener) {
  const { emit } = EventEmitter.prototype;
  EventEmitter.prototype.emit = function (...event) {
    listener(this, ...event);
    return emit.apply(this, event);
  };
}

const test = (titles, file, status) => ({ name: titles.filter(Boolean).join(" > "), file, status });
const loadError = (file) => ({ name: file || "a hook", file, status: "error", loadError: true });

module.exports = { write, start, hide, onEveryEvent, test, loadError };

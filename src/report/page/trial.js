// The pane that shows one trial: its verdict, its changes and its transcript.

/** The input fields that best describe a call, in order of preference. */
const MAIN_INPUT_FIELDS = ["command", "cmd", "file_path", "filePath", "pattern", "path", "description", "skill", "input"];

function part(title, remark, ...body) {
  const heading = make("summary", make("h3", title), remark && make("span.dim", remark));
  return withAttributes(make("details.part", heading, body), { open: "" });
}

/** Makes a scrolling box. It is focusable, so that the keyboard can scroll it. */
const scrollBox = (selector, ...children) => withAttributes(make(selector, children), { tabindex: 0 });

function inputSummary(input) {
  const field = MAIN_INPUT_FIELDS.find((name) => typeof input?.[name] === "string");
  if (field) return input[field].slice(0, 300).replaceAll("\n", " ↵ ");
  return Object.keys(input ?? {}).length > 0 ? JSON.stringify(input).slice(0, 300) : "";
}

function inputFields(input) {
  const field = ([name, value]) =>
    term(name, make("pre", typeof value === "string" ? value : JSON.stringify(value, null, 2)));
  return make("dl.fields", Object.entries(input ?? {}).map(field));
}

function callView(call) {
  const input = call.rewrittenInput ?? call.input;
  const node = make(
    "details.call",
    make(
      "summary",
      make("b", call.tool),
      make("code", call.malformed ?? inputSummary(input)),
      call.subagent && make("span.tag", `subagent, ${count(call.subagent.length, "turn")}`),
      call.rewrittenInput && make("span.tag", "rewritten"),
      call.outcome !== "ok" && make(`span.tag.${call.outcome === "error" ? "fail" : "error"}`, call.outcome),
      make("span.dim", duration(call.durationMs)),
    ),
  );
  const body = () => [
    call.rewrittenInput && [make("h4", "As the model sent it"), inputFields(call.input), make("h4", "As a hook rewrote it")],
    inputFields(input),
    call.subagent && turnsView(call.subagent),
    scrollBox("pre.log", call.observation || "(no output)"),
  ];
  node.addEventListener("toggle", () => node.append(make("div", body())), { once: true });
  return node;
}

function turnsView(turns) {
  const aside = (title, text) => make("div.aside", make("h4", title), make("p.prose", text));
  const turnView = ({ told, compaction, text, finish, calls }) =>
    make(
      "li",
      told && aside("The model was told", told),
      compaction && aside(`${tokens(compaction.tokensBefore)} tokens of history were summarised`, compaction.summary),
      text && make("p.prose", text),
      finish !== "complete" && make("span.tag.error", `reply ended: ${finish}`),
      calls.map(callView),
    );
  return make("ol.turns", turns.map(turnView));
}

function diffView(patch) {
  const view = scrollBox("pre.diff");
  const totals = { added: 0, removed: 0 };
  let inHunk = false;
  for (const line of patch.replace(/\n$/, "").split("\n")) {
    let kind = { "+": "added", "-": "removed" }[line[0]] ?? "context";
    if (line.startsWith("diff --git ")) {
      inHunk = false;
      view.append(make("span.file", line.replace(/^diff --git a\/(.*) b\/\1$/, "$1")));
      continue;
    }
    if (line.startsWith("@@")) {
      inHunk = true;
      kind = "hunk";
    }
    if (!inHunk) {
      // Show only the header lines that add to the file's name, and none of a binary patch's data.
      if (!/^(new |deleted |old |rename |Binary |GIT binary |\[\d)/.test(line)) continue;
      kind = "hunk";
    }
    if (kind in totals) totals[kind] += 1;
    view.append(make(`span.${kind}`, line || " "));
  }
  return { view, size: `+${totals.added} −${totals.removed}` };
}

function changesPart({ changes }) {
  if (!changes) return part("Changes", changes === "" ? "none" : "no changes.patch was stored");
  const { view, size } = diffView(changes);
  return part("Changes", size, view);
}

function oraclePart({ oracleExit, oracleTimedOut, passedTests, otherTests, logs }) {
  const ending = oracleTimedOut ? "timed out" : oracleExit === null ? "not run" : `exit ${oracleExit}`;
  const test = ({ name, status }) =>
    make("li", make(["skipped", "xfailed"].includes(status) ? "span.tag" : "span.tag.fail", status), make("code", name));
  return part(
    "Oracle",
    passedTests > 0 ? `${ending}, ${count(passedTests, "test")} passed` : ending,
    make("ul.items", otherTests.map(test)),
    logs.oracle && scrollBox("pre.log.tail", logs.oracle),
  );
}

function gradersPart({ score, grades, logs }) {
  const mark = (given) =>
    given === null ? make("span.tag", "no score") : make(`span.tag.${given < 1 ? "fail" : "pass"}`, scoreText(given));
  const grade = ({ name, kind, score: given, weight, reason }) =>
    make("li", mark(given), make("b", name), make("span.dim", weight === 1 ? kind : `${kind}, weight ${weight}`), make("span", reason));
  return part(
    "Graders",
    score !== null && `score ${scoreText(score)}`,
    make("ul.items", grades.map(grade)),
    logs.graders && scrollBox("pre.log.tail", logs.graders),
  );
}

/** The parts that explain a verdict. */
function gradingParts(record) {
  return [
    record.error && record.logs.setup && part("Setup", "", scrollBox("pre.log.tail", record.logs.setup)),
    record.grades.length > 0 && gradersPart(record),
    (record.grades.length === 0 || record.logs.oracle !== undefined) && oraclePart(record),
  ];
}

function warningParts({ denied, tampered, drift, warnings, logs }) {
  const listed = (title, items, view, ...more) =>
    items.length > 0 &&
    part(title, String(items.length), make("ul.items", items.map((item) => make("li", view(item)))), more);
  return [
    listed("Warnings", warnings, (warning) => warning),
    listed("Denied", denied, ({ tool, input, reason }) => [
      make("b", tool),
      make("code", inputSummary(input)),
      make("span.dim", reason),
    ]),
    listed(
      "Tampering",
      tampered,
      (path) => [make("code", path), make("span.dim", "put back before the oracle")],
      logs.tampered && diffView(logs.tampered).view,
    ),
    listed("Drift", drift, ({ turn, tool, recorded, replayed }) => [
      make("b", tool),
      `in turn ${turn} was ${recorded} when recorded, and is now ${replayed}`,
    ]),
  ];
}

function transcriptPart({ prompt, transcript }) {
  const left = "Left out to keep this page small. The trial's result.json has it.";
  const turns = transcript ? turnsView(transcript) : make("p.empty", left);
  const asked = prompt && make("div.aside", make("h4", "Prompt"), scrollBox("p.prose", prompt));
  return part("Transcript", transcript && count(transcript.length, "turn"), asked, turns);
}

function commandLine(command) {
  const text = make("code", command);
  const copy = async (node) => {
    getSelection().selectAllChildren(text);
    // Without a clipboard, as on a plain HTTP server, the user can still copy the selected text.
    await navigator.clipboard?.writeText(command).then(() => fill(node, "Copied"), () => {});
  };
  return make("div.command", text, button("button", copy, "Copy"));
}

function showTrial(trial) {
  const pane = byId("trial");
  if (!trial) return fill(pane, make("p.empty", "No trial to show."));
  const record = readData(`trial-${trial.task.index}-${trial.number}`);
  const details = [
    `trial ${trial.number} of ${trial.task.trials.length}`,
    record?.agent && `${record.agent.name} ${record.agent.version ?? ""}`.trim(),
    count(trial.turns, "turn"),
    duration(trial.millis),
    trial.tokenCount > 0 && `${tokens(trial.tokenCount)} tokens`,
    trial.cost > 0 && dollars(trial.cost),
    record?.stopReason,
  ];
  const reason = record?.error ? `${record.error.kind}: ${record.error.message}` : trial.reason;
  const absent = `This page holds no more of it. Its files, if any, are in trials/${trial.task.id}/${trial.number}.`;
  fill(
    pane,
    make(
      "header",
      make("h2", badge(trial.verdict), trial.task.id, trial.task.tags.map((tag) => make("span.tag", tag))),
      make("p.dim", details.filter(Boolean).join(" · ")),
      reason && make(`p.reason.prose.${trial.verdict}`, reason),
      record && commandLine(record.command),
    ),
    record
      ? [
          warningParts(record),
          gradingParts(record),
          changesPart(record.logs),
          transcriptPart(record),
          contextParts(record.context),
          record.logs.agent && part("The agent's output", "", scrollBox("pre.log.tail", record.logs.agent)),
        ]
      : make("p.empty", absent),
  );
  for (const log of pane.querySelectorAll(".tail")) log.scrollTop = log.scrollHeight;
}


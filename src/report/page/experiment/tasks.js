// The grid of tasks by variants, and two trials of one task side by side.

const ROWS_AT_ONCE = 100;
/** A cell shows this many trials. The lists above the two panes have them all. */
const MAX_CELL_TRIALS = 30;

const grids = readData("grids");
const tasks = texts.tasks.map((id, index) => {
  const task = { id, index };
  task.results = variants.map((variant) => {
    const trials = grids[variant.index][index][1].map(([verdict, reason, turns, millis, , cost], position) => {
      return { task, variant, number: position + 1, verdict, reason, turns, millis, cost };
    });
    const passed = trials.filter(({ verdict }) => verdict === "pass").length;
    const judged = trials.filter(({ verdict }) => verdict !== "error").length;
    return { variant, trials, passed, judged };
  });
  const rate = ({ passed, judged }) => passed / judged;
  for (const result of task.results) result.change = rate(result) - rate(task.results[0]) || 0;
  task.furthest = task.results.slice(1).reduce((a, b) => (Math.abs(b.change) > Math.abs(a.change) ? b : a));
  return task;
});

const sides = { left: null, right: null };
let rowLimit = ROWS_AT_ONCE;
let cells = new Map();

function showSide(side, trial) {
  sides[side] = trial;
  const { task, variant, number } = trial;
  const record = readData(`trial-${variant.index}-${task.index}-${number}`);
  const all = task.results.flatMap(({ trials }) => trials);
  const chooser = withAttributes(
    make("select", all.map((other) => make("option", `${other.variant.name}, trial ${other.number}: ${other.verdict.toUpperCase()}`))),
    { "aria-label": "Trial" },
  );
  chooser.selectedIndex = all.indexOf(trial);
  chooser.addEventListener("change", () => {
    showSide(side, all[chooser.selectedIndex]);
    byId(side).querySelector("select").focus();
  });
  const details = [count(trial.turns, "turn"), duration(trial.millis), trial.cost > 0 && dollars(trial.cost)];
  const reason = record?.error ? `${record.error.kind}: ${record.error.message}` : trial.reason;
  const absent = `This page holds no more of it. Its files, if any, are in ${variant.name}/trials/${task.id}/${number}.`;
  fill(
    byId(side),
    make(
      "header",
      make("h2", badge(trial.verdict), make("span", task.id), chooser),
      make("p.dim", [...details, reason].filter(Boolean).join(" · ")),
    ),
    record
      ? [
          changesPart(record.logs),
          gradingParts(record),
          warningParts(record),
          transcriptPart(record),
          contextParts(record.context),
          make("div.part", commandLine(record.command)),
        ]
      : make("p.empty", absent),
  );
  for (const log of byId(side).querySelectorAll(".tail")) log.scrollTop = log.scrollHeight;
  markShown();
}

function markShown() {
  for (const [trial, cell] of cells) cell.setAttribute("aria-current", trial === sides.left || trial === sides.right);
}

/** Shows a trial of the baseline on the left and another on the right, with unlike verdicts if there are any. */
function openTask(task, chosen) {
  const [base] = task.results;
  const unlike = ({ trials }, other) => trials.find(({ verdict }) => verdict !== "error" && verdict !== other.verdict) ?? trials[0];
  const telling = task.furthest.change > 0 ? "pass" : "fail";
  const trial = chosen ?? task.furthest.trials.find(({ verdict }) => verdict === telling) ?? task.furthest.trials[0];
  const [side, otherSide, others] = trial.variant === baseline ? ["left", "right", task.furthest] : ["right", "left", base];
  if (!chosen || sides[otherSide]?.task !== task) showSide(otherSide, unlike(others, trial));
  showSide(side, trial);
}

function resultCell({ variant, trials, passed, judged, change }) {
  const cell = (trial) => {
    const label = visible(`${trial.task.id}, ${variant.name}, trial ${trial.number}: ${trial.verdict.toUpperCase()}`);
    const node = button(`button.cell.${trial.verdict}`, () => openTask(trial.task, trial), GLYPHS[trial.verdict]);
    cells.set(trial, node);
    return withAttributes(node, { "aria-label": label, title: label });
  };
  const direction = change > 0 ? ".better" : change < 0 ? ".worse" : "";
  return make(
    "td",
    make(
      "div.cells",
      make(`span.figure${direction}`, `${passed}/${judged}`),
      trials.slice(0, MAX_CELL_TRIALS).map(cell),
      trials.length > MAX_CELL_TRIALS && make("span.dim", "…"),
    ),
  );
}

/** Draws the grid, and returns its tasks. */
function showMatrix() {
  const wanted = byId("search").value.trim().toLowerCase();
  const shown = tasks.filter(({ id }) => id.toLowerCase().includes(wanted));
  if (byId("sort").value !== "name") shown.sort((a, b) => Math.abs(b.furthest.change) - Math.abs(a.furthest.change));
  cells = new Map();
  const row = (task) => make("tr", make("th", button("button.name", () => openTask(task), task.id)), task.results.map(resultCell));
  fill(
    byId("matrix"),
    make("thead", make("tr", make("th", "Task"), variants.map(({ name }) => make("th", name)))),
    make("tbody", shown.slice(0, rowLimit).map(row)),
  );
  byId("more").hidden = shown.length <= rowLimit;
  fill(byId("shown"), `${shown.length} of ${tasks.length}; choose a task or a trial to see it below`);
  markShown();
  return shown;
}

byId("search").addEventListener("input", showMatrix);
byId("sort").addEventListener("change", showMatrix);
byId("more").addEventListener("click", () => {
  rowLimit += ROWS_AT_ONCE;
  showMatrix();
});

const [firstTask] = showMatrix();
if (firstTask) openTask(firstTask);
else for (const side of Object.keys(sides)) fill(byId(side), make("p.empty", "No trial to show."));

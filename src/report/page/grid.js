// The grid of tasks by trials, its filters and its keys. All state is in the URL.

const ROWS_PER_PAGE = 200;

const TRIAL_FILTERS = new Map([
  ["", ["All", () => true]],
  ["fail", ["Failed", (trial) => trial.verdict === "fail"]],
  ["error", ["Errors", (trial) => trial.verdict === "error"]],
  ["flaky", ["Flaky", (trial) => trial.task.flaky]],
  ["denied", ["Denied", (trial) => trial.denied]],
  ["tampered", ["Tampered", (trial) => trial.tampered]],
  ["drifted", ["Drifted", (trial) => trial.drifted]],
  ["unexpected", ["Not as expected", (trial) => trial.unexpected]],
]);

const failureShare = (task) => (task.failed + task.errors) / task.trials.length;
const ORDERS = new Map([
  ["", (a, b) => failureShare(b) - failureShare(a) || b.failed - a.failed],
  ["name", (a, b) => a.index - b.index],
  ["cost", (a, b) => b.costUsd - a.costUsd || b.tokens - a.tokens],
]);

/** `rows` are the tasks on view, each with its trials that match; `cells` are those drawn so far. */
const view = { filters: null, rows: [], drawn: 0, cells: new Map(), current: undefined };

const urlParams = () => new URLSearchParams(location.hash.slice(1));
const urlParam = (name) => urlParams().get(name) ?? "";
const matching = () => view.rows.flatMap((row) => row.trials);

/** Updates the URL and redraws the page. With `remember: false`, no history entry is added. */
function navigate(changes, { remember = true } = {}) {
  const next = urlParams();
  for (const [name, value] of Object.entries(changes)) {
    if (value) next.set(name, value);
    else next.delete(name);
  }
  if (remember) location.hash = next;
  else location.replace(`#${next}`);
  render();
}

function openTrial(trial, options) {
  navigate({ task: trial.task.id, trial: trial.number }, options);
  view.cells.get(trial)?.focus();
  if (byId("trial").getBoundingClientRect().top < 0) byId("trial").scrollIntoView();
}

const filter = (changes, options) => navigate({ ...changes, task: "", trial: "" }, options);

function chip(label, pressed, action) {
  return withAttributes(button("button", action, label), { "aria-pressed": pressed });
}

/** Redraws a group of chips, and keeps the focus where it was. */
function showChips(group, chips) {
  const focused = [...group.children].indexOf(document.activeElement);
  fill(group, chips).children[focused]?.focus();
}

function drawRows(upTo) {
  for (const { task, trials: matches } of view.rows.slice(view.drawn, upTo)) {
    const highlighted = new Set(matches);
    const cells = task.trials.map((trial) => {
      const cell = button(`button.cell.${trial.verdict}`, () => openTrial(trial), GLYPHS[trial.verdict]);
      cell.title = [describe(trial), trial.reason].filter(Boolean).join("\n");
      cell.classList.toggle("marked", Boolean(trial.denied || trial.tampered || trial.unexpected));
      cell.classList.toggle("faded", !highlighted.has(trial));
      view.cells.set(trial, cell);
      return withAttributes(cell, { tabindex: -1, "aria-label": describe(trial) });
    });
    const cut = task.id.lastIndexOf("/") + 1;
    const name = make("span.name", make("span.dim", task.id.slice(0, cut)), task.id.slice(cut));
    name.addEventListener("click", () => openTrial(firstToShow(matches)));
    const judged = task.passed + task.failed;
    const score = make("span.figure", judged > 0 ? `${task.passed}/${judged}` : "–");
    const mean = summary.graders.length > 0 && make("span.figure.dim", judged > 0 ? scoreText(task.meanScore) : "–");
    if (mean) mean.title = "mean score";
    const cost = summary.usage.costUsd > 0 && make("span.figure.dim", dollars(task.costUsd));
    byId("grid").append(make("li", name, make("span.cells", cells), score, mean, cost));
  }
  view.drawn = Math.max(view.drawn, upTo);
  byId("more").hidden = view.drawn >= view.rows.length;
}

const needsAttention = (trial) => trial.verdict !== "pass" || trial.unexpected;
const firstToShow = (some) => some.find(needsAttention) ?? some[0];

function applyFilters() {
  const [query, tag, show, sort] = ["q", "tag", "show", "sort"].map(urlParam);
  const needle = query.trim().toLowerCase();
  const [, wanted] = TRIAL_FILTERS.get(show) ?? TRIAL_FILTERS.get("");
  const found = (trial) => `${trial.task.id}\n${trial.reason}`.toLowerCase().includes(needle);
  view.rows = tasks
    .filter((task) => !tag || task.tags.includes(tag))
    .sort(ORDERS.get(sort) ?? ORDERS.get(""))
    .map((task) => ({ task, trials: task.trials.filter((trial) => wanted(trial) && found(trial)) }))
    .filter((row) => row.trials.length > 0);
  view.drawn = 0;
  view.cells = new Map();
  fill(byId("grid"));
  drawRows(ROWS_PER_PAGE);

  byId("search").value = query;
  byId("tag").value = tag;
  byId("sort").value = sort;
  const chips = [...TRIAL_FILTERS].map(([kind, [label, test]]) => {
    const total = kind === "flaky" ? summary.flaky.length : trials.filter(test).length;
    const text = [label, make("span.dim", total.toLocaleString("en"))];
    return total > 0 && chip(text, kind === show, () => filter({ show: kind }));
  });
  showChips(byId("kinds"), chips);
  fill(byId("shown"), `${count(matching().length, "trial")} of ${count(view.rows.length, "task")}`);
}

function drawPlot() {
  const chosen = measures.find(({ name }) => name === urlParam("plot")) ?? measures[0];
  const choice = ({ name }) => chip(name, name === chosen.name, () => navigate({ plot: name }));
  showChips(byId("measures"), measures.map(choice));
  showPlot(matching(), chosen, openTrial);
}

function markCurrent(trial) {
  for (const cell of byId("grid").querySelectorAll("[tabindex='0']")) {
    withAttributes(cell, { tabindex: -1, "aria-current": false });
  }
  const row = view.rows.findIndex(({ task }) => task === trial?.task);
  if (row >= view.drawn) drawRows(row + ROWS_PER_PAGE);
  const cell = view.cells.get(trial);
  // The grid is one stop for the Tab key, also when the trial on view is not in it.
  (cell ?? byId("grid").querySelector("button"))?.setAttribute("tabindex", 0);
  if (!cell) return;
  cell.setAttribute("aria-current", true);
  const box = byId("grid").parentElement;
  const offset = cell.getBoundingClientRect().top - box.getBoundingClientRect().top;
  if (offset < 0 || offset > box.clientHeight - 24) box.scrollTop += offset - box.clientHeight / 2;
}

function render() {
  const filters = JSON.stringify(["q", "tag", "show", "sort", "plot"].map(urlParam));
  if (filters !== view.filters) {
    view.filters = filters;
    applyFilters();
    drawPlot();
  }
  const id = urlParam("task");
  const named = tasks.find((task) => task.id === id)?.trials;
  const trial = named?.[urlParam("trial") - 1] ?? firstToShow(named ?? matching()) ?? null;
  markCurrent(trial);
  if (trial !== view.current) showTrial((view.current = trial));
}

/** Returns the trial that a key press moves to, if there is one. */
function destination(key, inGrid) {
  const { current } = view;
  if (!current) return undefined;
  if (key === "j" || key === "k") {
    const stops = matching().filter((trial) => trial === current || needsAttention(trial));
    return stops[stops.indexOf(current) + (key === "j" ? 1 : -1)];
  }
  if (!inGrid) return undefined;
  const row = view.rows.findIndex(({ task }) => task === current.task);
  const column = current.number - 1;
  const moves = {
    ArrowLeft: [row, column - 1],
    ArrowRight: [row, column + 1],
    ArrowUp: [row - 1, column],
    ArrowDown: [row + 1, column],
    Home: [0, column],
    End: [view.rows.length - 1, column],
  };
  const [toRow, toColumn] = moves[key] ?? [];
  const there = view.rows[toRow]?.task.trials;
  return there?.[Math.min(toColumn, there.length - 1)];
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const trial = destination(event.key, byId("grid").contains(event.target));
  if (trial) openTrial(trial, { remember: false });
  else if (event.key === "/") byId("search").focus();
  else return;
  event.preventDefault();
}

function start() {
  showAbout();
  showHeadline();
  showFigures();
  showNotices();
  const tags = [...new Set(tasks.flatMap((task) => task.tags))].sort();
  for (const tag of tags) byId("tag").append(withAttributes(make("option", tag), { value: tag }));
  byId("tag").hidden = tags.length === 0;

  byId("search").addEventListener("input", ({ target }) => filter({ q: target.value }, { remember: false }));
  byId("tag").addEventListener("change", ({ target }) => filter({ tag: target.value }));
  byId("sort").addEventListener("change", ({ target }) => filter({ sort: target.value }));
  byId("more").addEventListener("click", () => drawRows(view.drawn + ROWS_PER_PAGE));
  byId("theme").addEventListener("click", switchTheme);
  addEventListener("keydown", onKey);
  addEventListener("hashchange", render);
  addEventListener("resize", drawPlot);
  render();
}

start();

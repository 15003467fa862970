// The data of a run's page.

const summary = readData("summary");
const texts = readData("texts");

const tasks = readData("grid").map(([tags, cells], index) => {
  const task = { ...summary.tasks[index], index, tags };
  task.flaky = task.passed > 0 && task.failed > 0;
  task.trials = cells.map(([verdict, reason, turns, millis, tokenCount, cost, marks], position) => {
    const [denied, tampered, drifted, unexpected] = marks;
    const figures = { turns, millis, tokenCount, cost };
    return { task, number: position + 1, verdict, reason, ...figures, denied, tampered, drifted, unexpected };
  });
  return task;
});
const trials = tasks.flatMap((task) => task.trials);

const describe = (trial) =>
  visible(`${trial.task.id}, trial ${trial.number}: ${trial.verdict.toUpperCase()}`);


const format = require("./format.js");
const store = require("./store.js");

// Takes an option and its date out of `args`.
function takeDate(args, option) {
  if (!args.includes(option)) return undefined;
  const [, date] = args.splice(args.indexOf(option), 2);
  if (!date || new Date(date).toJSON()?.slice(0, 10) !== date) throw new Error(`${option} needs a date`);
  return date;
}

// Each command gives the lines to print.
const commands = {
  add(list, args) {
    const due = takeDate(args, "--due");
    if (args.length === 0) throw new Error("nothing to add");
    return [`added ${store.add(list, args.join(" "), due).id}`];
  },
  done(list, [id]) {
    store.find(list, id).done = true;
    return [`done ${id}`];
  },
  remove(list, [id]) {
    list.items.splice(list.items.indexOf(store.find(list, id)), 1);
    return [`removed ${id}`];
  },
  list(list, args) {
    const today = takeDate(args, "--overdue");
    return format.lines(list.items.filter((item) => !today || (!item.done && item.due < today)));
  },
};

try {
  const [name, ...args] = process.argv.slice(2);
  if (!Object.hasOwn(commands, name)) throw new Error(`unknown command ${name}`);
  const list = store.load();
  const lines = commands[name](list, args);
  store.save(list);
  lines.forEach((line) => console.log(line));
} catch (error) {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
}

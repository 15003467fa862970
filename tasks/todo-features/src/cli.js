const format = require("./format.js");
const store = require("./store.js");

// Each command gives the lines to print.
const commands = {
  add(list, args) {
    if (args.length === 0) throw new Error("nothing to add");
    return [`added ${store.add(list, args.join(" ")).id}`];
  },
  done(list, [id]) {
    store.find(list, id).done = true;
    return [`done ${id}`];
  },
  list(list) {
    return format.lines(list.items);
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

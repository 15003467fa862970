const fs = require("node:fs");

const FILE = "todo.json";

function load() {
  const list = fs.existsSync(FILE) ? JSON.parse(fs.readFileSync(FILE, "utf8")) : { items: [] };
  list.lastId ??= list.items.length; // older files never lost an item
  return list;
}

function save(list) {
  fs.writeFileSync(FILE, JSON.stringify(list));
}

function add(list, text, due) {
  const item = { id: ++list.lastId, text, due, done: false };
  list.items.push(item);
  return item;
}

function find(list, id) {
  const item = list.items.find((candidate) => String(candidate.id) === id);
  if (!item) throw new Error(`no item ${id}`);
  return item;
}

module.exports = { load, save, add, find };

const assert = require("node:assert");
const fs = require("node:fs");
const { test } = require("node:test");
const session = require("./session.js");

const old = () => ({ items: [{ id: 1, text: "a", done: true }, { id: 2, text: "b", done: false }] });

test("a due date may come anywhere", () => {
  const todo = session();
  todo.prints("add Pay --due 2028-02-29 rent", "added 1");
  todo.prints("list", "1 [ ] Pay rent (due 2028-02-29)");
});

test("a bad date changes nothing", () => {
  const todo = session();
  ["add a --due", "add a --due 2030-02-30", "add a --due 2030-1-5", "add --due 2030-01-05"].forEach(todo.refuses);
  todo.prints("list");
});

test("open items come first, by date and then by id", () => {
  const todo = session(old());
  todo.prints("add c --due 2030-03-01", "added 3");
  todo.prints("add d --due 2030-01-01", "added 4");
  todo.prints("add e --due 2030-03-01", "added 5");
  todo.prints("list", "4 [ ] d (due 2030-01-01)", "3 [ ] c (due 2030-03-01)", "5 [ ] e (due 2030-03-01)", "2 [ ] b", "1 [x] a");
});

test("an item is removed once", () => {
  const todo = session(old());
  todo.prints("remove 1", "removed 1");
  todo.refuses("remove 1");
  todo.prints("list", "2 [ ] b");
});

test("an id of an old file is never used again", () => {
  const todo = session(old());
  todo.prints("remove 2", "removed 2");
  todo.prints("add c", "added 3");
});

test("overdue leaves out the day itself, done items and those with no date", () => {
  const todo = session(old());
  todo.prints("add c --due 2030-01-01", "added 3");
  todo.prints("add d --due 2030-01-02", "added 4");
  todo.prints("add e --due 2029-01-01", "added 5");
  todo.prints("done 5", "done 5");
  todo.prints("list --overdue 2030-01-02", "3 [ ] c (due 2030-01-01)");
});

test("overdue needs a date", () => {
  session().refuses("list --overdue");
});

test("the README describes what is new", () => {
  const readme = fs.readFileSync("README.md", "utf8");
  ["--due", "--overdue", "remove"].forEach((word) => assert.ok(readme.includes(word), word));
});

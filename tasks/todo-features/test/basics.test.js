const { test } = require("node:test");
const session = require("./session.js");

test("an item is added, done and listed", () => {
  const todo = session();
  todo.prints("add Buy milk", "added 1");
  todo.prints("done 1", "done 1");
  todo.prints("list", "1 [x] Buy milk");
});

test("mistakes are errors", () => {
  ["add", "done 7", "fly"].forEach(session().refuses);
});

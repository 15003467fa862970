version: 1
source: scripted
turns:
  - calls:
      - tool: Read
        input: {file_path: src/cli.js}
        outcome: ok
      - tool: Read
        input: {file_path: src/store.js}
        outcome: ok
      - tool: Read
        input: {file_path: src/format.js}
        outcome: ok
      - tool: Read
        input: {file_path: README.md}
        outcome: ok
  - text: Ids come from the length of the list, so removal needs a counter that old files lack.
    calls:
      - tool: Edit
        input:
          file_path: src/store.js
          old_string: |2
              return fs.existsSync(FILE) ? JSON.parse(fs.readFileSync(FILE, "utf8")) : { items: [] };
          new_string: |2
              const list = fs.existsSync(FILE) ? JSON.parse(fs.readFileSync(FILE, "utf8")) : { items: [] };
              list.lastId ??= list.items.length; // older files never lost an item
              return list;
        outcome: ok
      - tool: Edit
        input:
          file_path: src/store.js
          old_string: |
            function add(list, text) {
              const item = { id: list.items.length + 1, text, done: false };
          new_string: |
            function add(list, text, due) {
              const item = { id: ++list.lastId, text, due, done: false };
        outcome: ok
  - calls:
      - tool: Edit
        input:
          file_path: src/format.js
          old_string: |2
              return `${item.id} [${item.done ? "x" : " "}] ${item.text}`;
          new_string: |2
              return `${item.id} [${item.done ? "x" : " "}] ${item.text}${item.due ? ` (due ${item.due})` : ""}`;
        outcome: ok
      - tool: Edit
        input:
          file_path: src/format.js
          old_string: |2
              return items.map(line);
          new_string: |2
              const day = (item) => (item.due ? Date.parse(item.due) : Number.MAX_SAFE_INTEGER);
              return [...items].sort((a, b) => a.done - b.done || day(a) - day(b) || a.id - b.id).map(line);
        outcome: ok
  - calls:
      - tool: Edit
        input:
          file_path: src/cli.js
          old_string: |
            // Each command gives the lines to print.
          new_string: |
            // Takes an option and its date out of `args`.
            function takeDate(args, option) {
              if (!args.includes(option)) return undefined;
              const [, date] = args.splice(args.indexOf(option), 2);
              if (!date || new Date(date).toJSON()?.slice(0, 10) !== date) throw new Error(`${option} needs a date`);
              return date;
            }

            // Each command gives the lines to print.
        outcome: ok
      - tool: Edit
        input:
          file_path: src/cli.js
          old_string: |2
                if (args.length === 0) throw new Error("nothing to add");
                return [`added ${store.add(list, args.join(" ")).id}`];
          new_string: |2
                const due = takeDate(args, "--due");
                if (args.length === 0) throw new Error("nothing to add");
                return [`added ${store.add(list, args.join(" "), due).id}`];
        outcome: ok
      - tool: Edit
        input:
          file_path: src/cli.js
          old_string: |2
              list(list) {
                return format.lines(list.items);
          new_string: |2
              remove(list, [id]) {
                list.items.splice(list.items.indexOf(store.find(list, id)), 1);
                return [`removed ${id}`];
              },
              list(list, args) {
                const today = takeDate(args, "--overdue");
                return format.lines(list.items.filter((item) => !today || (!item.done && item.due < today)));
        outcome: ok
  - calls:
      - tool: Write
        input:
          file_path: README.md
          content: |
            # todo

            A to-do list in `todo.json`, in the current folder.

                node src/cli.js add Buy milk
                node src/cli.js list
                node src/cli.js done 1
                node src/cli.js add Pay rent --due 2030-01-31
                node src/cli.js list --overdue 2030-02-01
                node src/cli.js remove 1
        outcome: ok
      - tool: RunTests
        input: {}
        outcome: ok
  - text: Due dates, ordering, remove and --overdue are in, and the README describes them.

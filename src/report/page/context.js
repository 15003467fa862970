// The parts of a trial's pane that show what the model was shown, and the hooks that ran.

/** Trials share these blocks. An id is null if the page had no room for its block. */
const sharedBlock = (id) => id && readData(`shared-${id}`);
const NOT_ON_PAGE = "Left out to keep this page small. The trial's context.json has it.";
const HOOK_TAGS = { blocked: ".error", halted: ".error", failed: ".fail", timed_out: ".fail" };

const threadName = (index) => (index === 0 ? "main loop" : `subagent ${index}`);

/** A row whose body is made when it is first opened. */
function entry(heading, body) {
  const node = make("details.entry", make("summary", heading));
  node.addEventListener("toggle", () => node.append(make("div", body())), { once: true });
  return node;
}

function occurrences(verb, found) {
  const place = ({ thread, turn, inResult }) => `${threadName(thread)}, turn ${turn}${inResult ? ", in a result" : ""}`;
  return found.length === 0
    ? make("span.tag", `not ${verb}`)
    : [make("span.tag.pass", verb), make("span.dim", found.map(place).join("; "))];
}

function toolsView(tools) {
  const view = ({ turn, name, description, inputSchema }) => [
    make("h4", name, turn > 1 && `, from turn ${turn}`),
    scrollBox("pre.log", description, inputSchema && `\n\n${JSON.stringify(inputSchema)}`),
  ];
  return tools.map(view);
}

function threadView({ callId, texts, tools: toolsId }, index) {
  const textView = ({ turn, role, text: id }) => {
    const text = sharedBlock(id) ?? NOT_ON_PAGE;
    return entry([make("b", role), make("code", text.trim().slice(0, 300).replaceAll("\n", " ↵ ")), make("span.dim", `turn ${turn}`)], () =>
      scrollBox("pre.log", text),
    );
  };
  const tools = sharedBlock(toolsId);
  return [
    make("h4", threadName(index), callId && `, started by ${callId}`),
    texts.map(textView),
    entry([make("b", "tools"), make("code", tools ? tools.map((tool) => tool.name).join(", ") || "none" : NOT_ON_PAGE)], () =>
      toolsView(tools ?? []),
    ),
  ];
}

function hookView({ event, subject, command, source, outcome, exit, output }) {
  const heading = [
    make("b", event, subject && ` ${subject}`),
    make("code", command ?? `run by ${source}`),
    make(`span.tag${Object.hasOwn(HOOK_TAGS, outcome) ? HOOK_TAGS[outcome] : ""}`, outcome.replace("_", " ")),
  ];
  return entry(heading, () => [
    make("p.dim", source, exit !== null && ` · exit ${exit}`),
    scrollBox("pre.log", output || "(no output)"),
  ]);
}

/** `id` is undefined for a trial that has no context.json. */
function contextParts(id) {
  if (id === undefined) return null;
  const title = "What the model was shown";
  const context = sharedBlock(id);
  if (!context) return part(title, "", make("p.empty", NOT_ON_PAGE));
  const { complete, instructions, skills, threads, hooks, hookCount } = context;
  const file = ({ path, shown }) => make("li", make("code", path), occurrences("shown", shown));
  const skill = ({ name, listed, loaded }) =>
    make("li", "skill", make("code", name), occurrences("listed", listed), occurrences("loaded", loaded));
  const hookRemark = hooks.length < hookCount ? `the first ${hooks.length} of ${hookCount}` : String(hookCount);
  return [
    hookCount > 0 && part("Hooks", hookRemark, hooks.map(hookView)),
    part(title, !complete && "some is left out", make("ul.items", instructions.map(file), skills.map(skill)), threads.map(threadView)),
  ];
}

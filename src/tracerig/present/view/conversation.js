// All that was said, with each turn once.

const TURN_CHARACTERS = 1200;

async function wholeConversation(actions) {
  const calls = actions.filter(isCall);
  const tools = actions.filter((action) => action.kind === "tool.call");
  const asked = Map.groupBy(tools, (tool) => tool.call);
  const answering = new Set(tools.map((tool) => tool.answered));
  if (!calls.length) return [element("p", { class: "dim" }, "This trace has no LLM call.")];
  const turns = [];
  for (const [at, call] of calls.entries()) {
    turns.push(await turn(call, at + 1, asked.get(call.id) ?? [], answering.has(call.id)));
  }
  return turns;
}

async function turn(call, position, used, carriesResults) {
  const { news, reasoning, text, reason, tools, limited } = await fromShelf(call.turn);
  const prose = (label, said, style = "") => block(label, said, `prose ${style}`, TURN_CHARACTERS);
  // A tool's result stands with its call, where tool calls are actions.
  const fresh = (news ?? []).filter(([label]) => !(carriesResults && label === "tool"));
  const context = fresh.filter(isBoilerplate);
  const folded = element("details", {}, element("summary", {}, `Instructions and context (${context.length})`));
  folded.addEventListener("toggle", () => folded.append(...context.map((each) => prose(...each))), { once: true });
  const about = [call.title, duration(call.duration), call.cost != null && dollars(call.cost)];
  about.push(call.basis && `a sub-agent's, ${call.basis}`, !news && "the same request again");
  return element(
    "article",
    { class: call.basis ? "turn inner" : "turn" },
    element("p", { class: "dim" }, linkTo(call.id, `Call ${position}`), ` ${about.filter(Boolean).join(" · ")}`),
    context.length > 0 && folded,
    fresh.filter((each) => !isBoilerplate(each)).map(([label, said]) => prose(label, said, label === "user" ? "user" : "")),
    reasoning !== "" && prose("reasoning", reasoning, "reply dim"),
    text !== "" && prose("reply", text, "reply"),
    limited && warning("The reply hit its length limit."),
    reason !== "" && element("p", { class: "failure" }, reason),
    used.length
      ? await Promise.all(used.map(toolUse))
      : tools.map((tool) => block(`tool call: ${tool.name}`, tool.arguments, "tool", TURN_CHARACTERS)),
  );
}

async function toolUse(action) {
  const [[, asked], [, result]] = (await fromShelf(action.place)).filter(([, , content]) => content);
  const style = `tool ${action.status}`;
  const outcome = `${action.status === "error" ? "failed" : "result"}, after ${duration(action.duration)}`;
  return element(
    "div",
    { class: "used" },
    block(linkTo(action.id, `tool call: ${action.title}`), asked, style, TURN_CHARACTERS),
    result == null ? warning("No request carried its result.") : block(outcome, result, style, TURN_CHARACTERS),
  );
}

// The pane that tells all about the selected action.

const FIRST_CHARACTERS = 4000;
// Little enough of the request to leave the reply in view.
const MESSAGE_CHARACTERS = 240;
const RECENT_MESSAGES = 3;
const CUT = "The page holds only the start of this. `tracerig export --format evidence` has all of it.";

// Kept from one call to the next, so that calls can be compared by stepping through them.
const preference = { tab: "Messages", hex: false };

const isBoilerplate = ([label]) => ["system", "developer", "context"].includes(label);

// A call's own pane covers these.
const isPart = (action) => action.kind === "llm.request" || action.kind === "llm.response";

async function describe(selected) {
  const action = selected.above && isCall(selected.above) && isPart(selected) ? selected.above : selected;
  const detail = await fromShelf(action.place);
  const heading = element(
    "h2",
    { "data-kind": action.kind },
    element("span", { class: "kind" }, action.kind),
    element("span", { class: "title" }, action.title),
    badge(action.status),
  );
  if (isCall(action)) return [heading, ...(await describeCall(action, detail))];
  const common = [["Process", action.pid], ["Starts at", duration(action.start)], ["Duration", duration(action.duration)], ["Its place is", action.basis]];
  return [heading, action.below.some(isCall) && tiles(totals(action.below)), ...describeFacts(detail, common)];
}

// What any kind of action says of itself: short facts in a list, and content in blocks.
function describeFacts(stated, common = []) {
  const blocks = stated.filter(([, value, content]) => content && value != null);
  return [
    facts([...common, ...stated.filter(([, , content]) => !content)]),
    ...blocks.map(([label, value]) => block(label, String(value))),
  ];
}

function cost(calls) {
  const known = calls.map((call) => call.cost).filter((each) => each != null);
  if (!known.length) return ["Cost", number(null)];
  const sum = known.reduce((a, b) => a + b);
  const left = calls.length - known.length;
  const label = left ? `Cost, without ${left} call${left > 1 ? "s" : ""} of unknown cost` : "Cost";
  return [label, dollars(sum)];
}

function totals(actions) {
  const calls = actions.filter(isCall);
  const sum = (way) => {
    const counts = calls.map((call) => call.tokens[way]).filter((count) => count != null);
    return number(counts.length ? counts.reduce((a, b) => a + b) : null);
  };
  return [["LLM calls", number(calls.length)], ["Tokens in", sum(0)], ["Tokens out", sum(1)], cost(calls)];
}

async function describeCall(action, detail) {
  const { call } = detail;
  const exchange = action.below.flatMap((part) => part.below);
  const load = (places) => Promise.all(places.map(fromShelf));
  const [messages, http] = await Promise.all([load(detail.messages), load(exchange.map((each) => each.place))]);
  const join = async (bulk) => bulk && { ...bulk, bytes: (await load(bulk.places)).join("") };
  const [body, outbound, inbound] = await Promise.all([detail.body, detail.outbound, detail.inbound].map(join));
  const about = [
    ["API", call.api + (call.websocket ? " over WebSocket" : "")],
    ["Operation", call.operation],
    ["Served model", call.response_model],
    ["Finish reason", call.finish_reason],
    ["Tokens read from the cache", call.usage.cache_read_tokens],
    ["Tokens written to the cache", call.usage.cache_write_tokens],
    ["Reasoning tokens", call.usage.reasoning_tokens],
    ["Process", call.pid],
    ["Starts at", duration(action.start)],
    ["Captured from", `${call.library} (${call.source})`],
    ["Server port", call.server_port],
  ];
  return [
    tiles([
      ["Tokens in", number(call.usage.input_tokens)],
      ["Tokens out", number(call.usage.output_tokens)],
      cost([action]),
      ["First chunk", duration(action.wait)],
      ["Duration", duration(action.duration)],
    ]),
    warning(call.reason),
    ...tabs({
      Messages: () => conversation(messages, call),
      "Request body": () =>
        body ? [warning(body.cut && CUT), block(null, textOf(body.bytes))] : [warning("It could not be read.")],
      Details: () => [facts(about), ...http.flatMap((stated) => describeFacts(stated).reverse())],
      "Raw bytes": () => rawBytes(outbound, inbound),
    }),
  ];
}

function conversation(messages, call) {
  const said = ([label, text]) => block(label, text, "prose", MESSAGE_CHARACTERS);
  // What was added since the last reply is always in view, and the agent's boilerplate never is.
  const replied = messages.findLastIndex(([label]) => label === "assistant" || label === "tool call");
  const from = Math.min(replied + 1, messages.length - RECENT_MESSAGES);
  const isRecent = (message, at) => at >= from && !isBoilerplate(message);
  const earlier = messages.filter((message, at) => !isRecent(message, at));
  const folded = element("details", {}, element("summary", {}, `Earlier messages and context (${number(earlier.length)})`));
  folded.addEventListener("toggle", () => earlier.forEach((each) => folded.append(said(each))), { once: true });
  return [
    earlier.length > 0 && folded,
    ...messages.filter(isRecent).map(said),
    call.reasoning !== "" && block("reasoning", call.reasoning, "prose reply dim"),
    call.text !== "" && block("reply", call.text, "prose reply"),
    ...call.tool_calls.map((tool) => block(`tool call: ${tool.name}`, tool.arguments, "tool")),
  ];
}

function rawBytes(outbound, inbound) {
  const sides = element("div", { class: "sides" });
  const toggle = element("button", {}, "Hex");
  const fill = () => {
    toggle.setAttribute("aria-pressed", preference.hex);
    const side = (label, { bytes, cut, lost }) => [
      warning(lost && `${number(lost)} bytes were lost.`),
      warning(cut && CUT),
      preference.hex
        ? block(`${label}, ${number(bytes.length)} bytes`, hexDump(bytes), "hex")
        : block(`${label}, ${number(bytes.length)} bytes`, printable(bytes)),
    ];
    sides.replaceChildren(...[...side("Written", outbound), ...side("Read", inbound)].filter(Boolean));
  };
  toggle.addEventListener("click", () => {
    preference.hex = !preference.hex;
    fill();
  });
  fill();
  return [element("p", { class: "dim" }, toggle, " All that passed on the connection during the call."), sides];
}

const textOf = (bytes) => new TextDecoder().decode(bytesOf(bytes));
const printable = (bytes) => textOf(bytes).replace(/[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd]|\r(?!\n)/g, "·");

function hexDump(bytes) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const part = bytes.slice(at, at + 16);
    const hex = Array.from(part, (each) => each.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
    lines.push(`${at.toString(16).padStart(6, "0")}  ${hex.padEnd(47)}  ${part.replace(/[^ -~]/g, ".")}`);
  }
  return lines.join("\n");
}

// Laying out megabytes of text takes seconds, so it waits to be asked for.
function block(label, text, style = "", limit = FIRST_CHARACTERS) {
  const long = text.length > 1.5 * limit;
  const body = element("pre", { class: long ? "clipped" : null }, long ? `${text.slice(0, limit)}…` : text);
  const node = element("div", { class: `block ${style}` }, label && element("h3", {}, label), body);
  if (long) {
    const more = element("button", {}, `Show all ${number(text.length)} characters`);
    more.addEventListener("click", () => {
      body.textContent = text;
      body.className = "";
      node.closest("[tabindex]").focus({ preventScroll: true });
      more.remove();
    });
    node.append(more);
  }
  return node;
}

function tabs(panels) {
  const names = Object.keys(panels);
  const panel = element("div", { role: "tabpanel" });
  const buttons = names.map((name) => element("button", { role: "tab" }, name));
  const choose = (chosen) => {
    preference.tab = names[chosen];
    buttons.forEach((button, at) => {
      button.setAttribute("aria-selected", at === chosen);
      button.tabIndex = at === chosen ? 0 : -1;
    });
    panel.setAttribute("aria-label", preference.tab);
    panel.replaceChildren(...panels[preference.tab]().filter(Boolean));
  };
  buttons.forEach((button, at) => {
    button.addEventListener("click", () => choose(at));
    button.addEventListener("keydown", (event) => {
      const step = { ArrowRight: 1, ArrowLeft: names.length - 1 }[event.key];
      if (!step) return;
      choose((at + step) % names.length);
      buttons[(at + step) % names.length].focus();
    });
  });
  choose(names.indexOf(preference.tab));
  return [element("div", { role: "tablist" }, buttons), panel];
}

const warning = (text) => (text ? element("p", { class: "warning" }, text) : null);
const facts = (pairs) => element("dl", { class: "facts" }, terms(pairs).flat());
const cells = (pairs) => terms(pairs).map((pair) => element("div", {}, pair));
const tiles = (pairs) => element("dl", { class: "tiles" }, cells(pairs));

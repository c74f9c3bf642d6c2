// The view that the page opens on. Failures come first.

const FIRST_ROWS = 12;

const linkTo = (action, ...children) =>
  action == null ? element("span", {}, children) : element("a", { href: `#timeline-${action}` }, children);

function summary({ said, failures, slowest, dearest, tools, files, hosts }) {
  const heading = (title, text) => element("h2", {}, title, element("span", { class: "dim" }, text));
  const mark = (title, call, shown) =>
    call && element("p", {}, `${title}: `, linkTo(call.action, `call ${call.number}`), `, ${shown(call.value)}`);
  const failure = ({ what, reason, action }) =>
    element("div", { class: "failure" }, linkTo(action, what), element("pre", {}, reason));
  const cell = (content, style) => element("td", { class: style }, content);
  const row = (...cells) => element("tr", {}, cells);
  const toolRow = (tool) =>
    row(
      cell(badge(tool.status)),
      cell([linkTo(tool.action, tool.name), " ", element("code", {}, tool.asked)]),
      cell(duration(tool.seconds && tool.seconds * 1000), "figure"),
    );
  const failedFirst = tools.toSorted((a, b) => (b.status === "error") - (a.status === "error"));
  return [
    heading("Failures", failures.length ? number(failures.length) : "No call, tool or change to a file failed."),
    ...some(failures, failure, element("div", { class: "used" })),
    heading("Cost", [said.cost, said.tokens].filter(Boolean).join("; ")),
    mark("Dearest", dearest, dollars),
    heading("Time", said.time),
    mark("Slowest", slowest, (seconds) => duration(seconds * 1000)),
    heading("Tools", said.tools),
    ...some(failedFirst, toolRow, element("table", {})),
    heading("Files", said.files),
    ...some(files, ([change, path, action]) => row(cell(change), cell(linkTo(action, path))), element("table", {})),
    heading("Hosts", hosts ? number(hosts.length) : "not recorded"),
    ...some(hosts ?? [], (host) => row(cell(host)), element("table", {})),
  ];
}

// The first few of a list, and a button for the rest.
function some(items, draw, holder) {
  holder.append(...items.slice(0, FIRST_ROWS).map(draw));
  if (items.length <= FIRST_ROWS) return [items.length > 0 && holder];
  const more = element("button", {}, `Show all ${number(items.length)}`);
  more.addEventListener("click", () => {
    for (const item of items.slice(FIRST_ROWS)) holder.append(draw(item));
    more.remove();
  });
  return [holder, more];
}

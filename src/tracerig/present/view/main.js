const trace = JSON.parse(byId("index").textContent);

document.title = `${trace.name} · tracerig`;
byId("name").textContent = trace.name;
byId("command").textContent = byId("command").title = trace.command;
byId("health").append(badge(trace.health === "clean" ? "success" : "incomplete", trace.health));
byId("totals").append(
  ...cells([
    ...totals(trace.actions),
    ["Duration", duration(trace.duration)],
    ["Ending", trace.ending],
    ["Started", new Date(trace.started).toLocaleString()],
  ]),
);
for (const { text, degrades } of trace.diagnostics) {
  byId("diagnostics").append(element("li", { class: degrades ? "degrades" : null }, text));
  byId("diagnostics").hidden = false;
}

const tree = new Tree(trace, async (action) => {
  byId("detail").setAttribute("aria-busy", true);
  const parts = await describe(action).catch((error) => [warning(error.message)]);
  if (action !== tree.selected) return; // the selection moved on while this one was unpacked
  byId("detail").replaceChildren(...parts.filter(Boolean));
  byId("detail").setAttribute("aria-busy", false);
  byId("detail").scrollTop = 0;
});

const isPressed = (id) => byId(id).getAttribute("aria-pressed") === "true";

function applyFilter() {
  const words = byId("filter").value.toLowerCase().split(" ").filter(Boolean);
  const problems = isPressed("problems");
  const wanted = (action) => {
    if (problems && action.status === "success") return false;
    const text = `${action.kind} ${action.title} ${action.note ?? ""} ${action.status} ${action.pid}`.toLowerCase();
    return words.every((word) => text.includes(word));
  };
  tree.filter(words.length || problems ? wanted : null);
}

function onToggle(id, act) {
  byId(id).addEventListener("click", () => {
    byId(id).setAttribute("aria-pressed", !isPressed(id));
    act();
  });
}

onToggle("problems", applyFilter);
onToggle("zoom", () => {
  tree.zoomed = isPressed("zoom");
  tree.draw();
});
byId("filter").addEventListener("input", applyFilter);

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const toTree = () => tree.view.focus();
  const whileTyping = { Enter: toTree, ArrowDown: toTree };
  const elsewhere = {
    n: () => tree.stepToCall(true),
    p: () => tree.stepToCall(false),
    z: () => byId("zoom").click(),
    "/": () => byId("filter").focus(),
    Escape: toTree,
  };
  const act = (event.target === byId("filter") ? whileTyping : elsewhere)[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});

tree.select(tree.all.find(isCall) ?? tree.all[0]);
tree.view.focus();

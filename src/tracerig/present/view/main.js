const trace = JSON.parse(byId("index").textContent);

document.title = `${trace.name} · tracerig`;
byId("name").textContent = trace.name;
byId("command").textContent = byId("command").title = trace.command;
byId("health").append(badge(trace.health === "clean" ? "success" : "incomplete", `capture ${trace.health}`));
byId("health").title = "Whether the tracer saw all the traffic. It says nothing of how the run went.";
if (trace.summary.failures.length) byId("health").prepend(badge("error", `${number(trace.summary.failures.length)} failed`));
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
  remember();
  byId("detail").setAttribute("aria-busy", true);
  const parts = await describe(action).catch((error) => [warning(error.message)]);
  if (action !== tree.selected) return; // the selection moved on while this one was unpacked
  byId("detail").replaceChildren(...parts.filter(Boolean));
  byId("detail").setAttribute("aria-busy", false);
  byId("detail").scrollTop = 0;
});

const isPressed = (id) => byId(id).getAttribute("aria-pressed") === "true";

let view = null;
const sheets = { summary: () => summary(trace.summary), conversation: () => wholeConversation(trace.actions) };

// The address holds the view and the selection, so a reload, a link and the Back button keep them.
const address = () => (view === "timeline" && tree.selected ? `#timeline-${tree.selected.id}` : `#${view}`);
const remember = () => view && history.replaceState(null, "", address());

async function follow() {
  const [, name, id] = location.hash.match(/^#(summary|conversation|timeline)(?:-(-?\d+))?$/) ?? [, "summary"];
  view = name;
  for (const button of document.querySelectorAll("nav button")) {
    button.setAttribute("aria-pressed", button.dataset.view === name);
    byId(button.dataset.view).hidden = button.dataset.view !== name;
  }
  const typing = document.activeElement === byId("filter");
  if (name === "timeline") {
    const chosen = tree.byId.get(Number(id));
    if (chosen && tree.wanted && !tree.shown.includes(chosen)) clearFilter();
    tree.select(chosen ?? tree.selected ?? tree.all.find(isCall) ?? tree.all[0]);
    if (!typing) tree.view.focus();
    return;
  }
  byId(name).focus({ focusVisible: false });
  const draw = sheets[name];
  delete sheets[name];
  if (draw) byId(name).append(...(await Promise.resolve(draw()).catch((error) => [warning(error.message)])).filter(Boolean));
}

function go(name) {
  if (view === name) return;
  history.pushState(null, "", `#${name}`);
  follow();
}

function clearFilter() {
  byId("filter").value = "";
  byId("problems").setAttribute("aria-pressed", false);
  tree.wanted = null;
  tree.list();
}

async function applyFilter() {
  const typed = byId("filter").value;
  const words = typed.toLowerCase().split(" ").filter(Boolean);
  if (words.length) await readAll(tree.all).catch(() => {}); // a page that is cut short says so elsewhere
  if (typed !== byId("filter").value) return;
  const problems = isPressed("problems");
  const wanted = (action) => !(problems && action.status === "success") && matches(action, words);
  go("timeline");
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
  const toTree = () => {
    go("timeline");
    tree.view.focus();
  };
  const whileTyping = { Enter: toTree, ArrowDown: toTree };
  const elsewhere = {
    s: () => go("summary"),
    c: () => go("conversation"),
    t: toTree,
    "/": () => byId("filter").focus(),
    ...(view === "timeline" && {
      n: () => tree.stepToCall(true),
      p: () => tree.stepToCall(false),
      z: () => byId("zoom").click(),
      Escape: toTree,
    }),
  };
  const act = (event.target === byId("filter") ? whileTyping : elsewhere)[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});

for (const button of document.querySelectorAll("nav button")) button.addEventListener("click", () => go(button.dataset.view));
addEventListener("hashchange", follow);
follow();

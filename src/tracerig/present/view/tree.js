// The action tree, with a bar on the timeline for each row. Only the rows in view exist as elements.

const ROW_HEIGHT = 26;
const DEEPEST_INDENT = 12;

class Tree {
  constructor(trace, onSelect) {
    this.onSelect = onSelect;
    this.runDuration = trace.duration;
    this.view = byId("tree");
    this.byId = new Map(trace.actions.map((action) => [action.id, action]));
    this.all = arrange(trace.actions, this.byId);
    this.shown = [];
    this.selected = null;
    this.zoomed = false;
    this.wanted = null;
    this.view.addEventListener("scroll", () => this.draw());
    this.view.addEventListener("keydown", (event) => this.onKey(event));
    this.view.addEventListener("mousedown", (event) => this.onPress(event));
    new ResizeObserver(() => this.draw()).observe(this.view);
    this.list();
  }

  // A filter shows its matches with their ancestors, folded or not.
  filter(wanted) {
    this.wanted = wanted;
    this.list();
    if (!this.shown.includes(this.selected) || (wanted && !wanted(this.selected))) {
      this.select(wanted ? this.shown.find(wanted) : this.selected);
    } else {
      this.scrollToSelected();
    }
  }

  list() {
    const visible = new Set();
    for (const action of this.all) {
      if (!this.wanted) {
        if (!action.above || (action.above.open && visible.has(action.above))) visible.add(action);
      } else if (this.wanted(action)) {
        for (let each = action; each && !visible.has(each); each = each.above) visible.add(each);
      }
    }
    this.shown = this.all.filter((action) => visible.has(action));
    byId("rows").style.height = `${this.shown.length * ROW_HEIGHT}px`;
    byId("count").textContent = this.wanted
      ? `${number(this.all.filter(this.wanted).length)} of ${number(this.all.length)} rows match`
      : `${number(this.shown.length)} of ${number(this.all.length)} rows`;
    this.draw();
  }

  select(action) {
    if (!action) return;
    if (!this.shown.includes(action)) {
      for (let each = action.above; each; each = each.above) each.open = true;
      this.list();
    }
    const changed = action !== this.selected;
    this.selected = action;
    this.scrollToSelected();
    if (changed) this.onSelect(action);
  }

  scrollToSelected() {
    const top = this.shown.indexOf(this.selected) * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.view;
    this.view.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
    this.draw();
  }

  stepToCall(forward) {
    const rows = this.wanted ? this.shown : this.all;
    const at = rows.indexOf(this.selected);
    this.select(forward ? rows.slice(at + 1).find(isCall) : rows.slice(0, at).findLast(isCall));
  }

  fold(action, open) {
    action.open = open;
    this.list();
  }

  onKey(event) {
    const action = this.selected;
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    const at = this.shown.indexOf(action);
    const page = Math.floor(this.view.clientHeight / ROW_HEIGHT);
    const go = (to) => this.select(this.shown[Math.max(0, Math.min(to, this.shown.length - 1))]);
    const foldable = action.below.length > 0 && !this.wanted;
    const act = {
      ArrowDown: () => go(at + 1),
      ArrowUp: () => go(at - 1),
      PageDown: () => go(at + page),
      PageUp: () => go(at - page),
      Home: () => go(0),
      End: () => go(Infinity),
      ArrowRight: () => (foldable && !action.open ? this.fold(action, true) : action.below.length && go(at + 1)),
      ArrowLeft: () => (foldable && action.open ? this.fold(action, false) : this.select(action.above)),
      Enter: () => byId("detail").focus(),
    }[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  }

  onPress(event) {
    const action = this.byId.get(Number(event.target.closest(".row")?.dataset.id));
    if (!action) return;
    event.preventDefault();
    this.view.focus({ focusVisible: false });
    if (event.target.matches(".fold") || event.detail === 2) this.fold(action, !action.open);
    this.select(action);
  }

  // The stretch of the run that the timeline covers.
  window() {
    if (!this.zoomed || !this.selected) return [0, Math.max(this.runDuration, 1)];
    const margin = Math.max(this.selected.duration / 2, 1);
    return [Math.max(this.selected.start - margin, 0), this.selected.start + this.selected.duration + margin];
  }

  draw() {
    const [from, to] = this.window();
    const digits = Math.max(0, Math.min(4, 1 - Math.floor(Math.log10((to - from) / 1000))));
    const ticks = [from, (from + to) / 2, to].map((ms) => element("span", {}, `${(ms / 1000).toFixed(digits)} s`));
    byId("axis").replaceChildren(...ticks);
    const first = Math.max(0, Math.floor(this.view.scrollTop / ROW_HEIGHT) - 10);
    const inView = this.shown.slice(first, first + Math.ceil(this.view.clientHeight / ROW_HEIGHT) + 20);
    byId("rows").replaceChildren(...inView.map((action, at) => this.row(action, first + at, from, to)));
    if (this.selected) this.view.setAttribute("aria-activedescendant", `action-${this.selected.id}`);
  }

  row(action, position, from, to) {
    const label = element(
      "span",
      { class: "label" },
      element("span", { class: "fold" }),
      element("span", { class: "kind" }, action.kind),
      element("span", { class: "title" }, action.title),
      action.status !== "success" && badge(action.status),
      action.basis && element("span", { class: "inferred", title: action.basis }, "inferred"),
      element("span", { class: "note", title: action.note }, action.note),
    );
    label.style.paddingLeft = `${Math.min(action.depth, DEEPEST_INDENT) * 14}px`;
    const row = element(
      "div",
      {
        class: "row columns",
        id: `action-${action.id}`,
        role: "treeitem",
        "aria-level": action.depth + 1,
        "aria-selected": action === this.selected,
        "aria-expanded": action.below.length && !this.wanted ? action.open : null,
        "data-id": action.id,
        "data-kind": action.kind,
        "data-status": action.status,
      },
      label,
      element("span", { class: "figure tokens" }, action.tokens?.map(number).join(" / ")),
      element("span", { class: "figure" }, duration(action.duration)),
      element("span", { class: "track" }, bar(action, from, to)),
    );
    row.style.top = `${position * ROW_HEIGHT}px`;
    return row;
  }
}

const isCall = (action) => action.kind === "llm.call";

// Links each action to those above and below it, and returns them all in the order of the tree.
function arrange(actions, actionsById) {
  const roots = [];
  for (const action of actions) Object.assign(action, { below: [], open: !isCall(action) && action.kind !== "housekeeping" });
  for (const action of actions) {
    action.above = actionsById.get(action.parent);
    (action.above?.below ?? roots).push(action);
  }
  const ordered = [];
  const pending = roots.reverse();
  while (pending.length) {
    const action = pending.pop();
    action.depth = action.above ? action.above.depth + 1 : 0;
    ordered.push(action);
    for (let at = action.below.length - 1; at >= 0; at--) pending.push(action.below[at]);
  }
  return ordered;
}

// The pale part of a call's bar is the wait for its first chunk.
function bar(action, from, to) {
  const start = Math.max(action.start, from);
  const end = Math.min(action.start + action.duration, to);
  if (end < start) return null;
  const percent = (part, whole) => `${Math.max(0, Math.min(100, (100 * part) / whole))}%`;
  const wait = element("span", { class: "wait" });
  wait.style.width = action.wait ? percent(action.start + action.wait - start, end - start) : "0";
  const node = element("span", { class: "bar" }, wait);
  node.style.left = `min(${percent(start - from, to - from)}, 100% - 2px)`;
  node.style.width = percent(end - start, to - from);
  return node;
}

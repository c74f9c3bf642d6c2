// Search reads all of each row: a call's new messages and its reply, a tool's result, a whole command.

let reading = null;

function readAll(actions) {
  const strings = (value) => (value && typeof value === "object" ? Object.values(value).flatMap(strings) : [value]);
  const read = async (action) => {
    const held = await fromShelf(action.turn ?? action.place);
    const values = action.turn ? [{ ...held, news: held.news?.map(([, text]) => text) }] : held.map(([, value]) => value);
    action.whole = strings(values).filter((each) => each != null && typeof each !== "boolean").join("\n").toLowerCase();
  };
  return (reading ??= Promise.all(actions.map(read)));
}

function matches(action, words) {
  const row = `${action.kind} ${action.title} ${action.note ?? ""} ${action.status} ${action.pid}`.toLowerCase();
  return words.every((word) => row.includes(word) || action.whole?.includes(word));
}

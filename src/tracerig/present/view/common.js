const byId = (id) => document.getElementById(id);

// The only way in which content gets into the page: a string child becomes a text node.
function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat()) {
    if (child != null && child !== false) node.append(child);
  }
  return node;
}

const badge = (status, text = status) => element("span", { class: "badge", "data-status": status }, text);

// Pairs whose value is not known are left out.
function terms(pairs) {
  return pairs
    .filter(([, value]) => value != null && value !== "")
    .map(([name, value]) => [element("dt", {}, name), element("dd", {}, String(value))]);
}

const grouped = new Intl.NumberFormat("en");
const number = (value) => (value == null ? "–" : grouped.format(value));

const dollars = (sum) => `$${sum.toFixed(sum >= 1 || !sum ? 2 : sum >= 0.001 ? 4 : 6)}`;

function duration(ms) {
  if (ms == null) return "–";
  if (ms < 10) return `${ms.toFixed(1)} ms`;
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120e3) return `${(ms / 1000).toFixed(2)} s`;
  return ms < 7200e3 ? `${(ms / 60e3).toFixed(1)} min` : `${(ms / 3600e3).toFixed(1)} h`;
}

const bundles = new Map();

async function fromShelf([bundle, position]) {
  if (!bundles.has(bundle)) bundles.set(bundle, unpack(`bundle-${bundle}`));
  return (await bundles.get(bundle))[position];
}

async function unpack(id) {
  // The browser may not have read this far yet. An element is whole once something follows it.
  while (!byId(id)?.nextSibling) {
    if (document.readyState !== "loading") throw new Error("This page is cut short. Write it again.");
    await new Promise((resume) => setTimeout(resume, 30));
  }
  const packed = new Blob([bytesOf(atob(byId(id).textContent))]);
  return new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function bytesOf(characters) {
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return bytes;
}

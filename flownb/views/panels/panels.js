// What the notebook's graph and the dashboard share in the browser. Each puts this before its own script.

/** Make `el` hold `html`. Nodes that stay are kept, and with them focus, scrolling and what the user has typed. */
function fill(el, html) {
  const wanted = document.createElement("template");
  wanted.innerHTML = html;
  const focused = el.contains(document.activeElement) ? document.activeElement : null;
  const tails = () => [...el.querySelectorAll("[data-tail]")];
  const scrolledUp = tails().filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight >= 8);
  patchChildren(el, wanted.content);
  for (const log of tails()) if (!scrolledUp.includes(log)) log.scrollTop = log.scrollHeight;
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** Two nodes are the same one if this is equal. `data-same` says so outright, for a button whose action changes. */
function identity(node) {
  const data = node.dataset?.same ?? JSON.stringify({ ...node.dataset });
  return [node.nodeName, node.getAttribute?.("class"), node.getAttribute?.("name"), data].join("\n");
}

function patchChildren(parent, wanted) {
  const unused = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const key = identity(node);
    (unused.get(key) ?? unused.set(key, []).get(key)).push(node);
  }
  const nodes = [...wanted.childNodes].map((next) => {
    const old = unused.get(identity(next))?.pop();
    if (old && !old.isEqualNode(next)) patchNode(old, next);
    return old ?? next;
  });
  for (const rest of unused.values()) for (const node of rest) node.remove();
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function patchNode(old, next) {
  if (!old.attributes) return void (old.data = next.data);
  // Whether a <details> is open is the user's choice.
  for (const name of old.getAttributeNames()) if (name !== "open" && !next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patchChildren(old, next);
}

/** Judged by the text colour, which every front end sets, whatever it calls its themes. */
function isDark(el) {
  const [red, green, blue] = getComputedStyle(el).color.match(/[\d.]+/g).map(Number);
  return red + green + blue > 384;
}

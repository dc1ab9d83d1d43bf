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
  for (const chart of el.querySelectorAll(".fnb-chart")) followChosenRun(chart);
}

const charts = new WeakMap();

/** Keep the grid's headings in place as it scrolls, and bring a newly chosen run into sight. */
function followChosenRun(chart) {
  const chosen = () => chart.querySelector(".fnb-chosen");
  const reveal = () => {
    const [column, frame] = [chosen()?.getBoundingClientRect(), chart.getBoundingClientRect()];
    if (column && column.right > frame.right - 40) chart.scrollBy(column.right - frame.right + 40, 0);
  };
  if (!charts.has(chart)) {
    chart.addEventListener("scroll", () => {
      chart.parentElement.style.setProperty("--fnb-scrolled-x", `${chart.scrollLeft}px`);
      chart.parentElement.style.setProperty("--fnb-scrolled-y", `${chart.scrollTop}px`);
    });
    chart.dispatchEvent(new Event("scroll"));
    new ResizeObserver(reveal).observe(chart);
  }
  const place = chosen()?.getAttribute("x");
  if (charts.get(chart) !== place) reveal();
  charts.set(chart, place);
}

/** Mark the part in sight, given as shares of the drawing. The minimap is hidden while all of it is. */
function markOnMinimap(el, [left, top, width, height]) {
  const sides = { left, top, right: 1 - left - width, bottom: 1 - top - height };
  for (const [name, share] of Object.entries(sides)) el.style.setProperty(`--fnb-${name}`, `${100 * Math.max(0, share)}%`);
  el.classList.toggle("fnb-in-part", Object.values(sides).some((share) => share > 0.002));
}

/** `centreOn` gets the point of the minimap that is pressed, as shares of the drawing. */
function followMinimap(el, centreOn, signal) {
  const move = ({ target, buttons, pointerId, clientX, clientY }) => {
    if (buttons !== 1 || !target.matches(".fnb-minimap")) return;
    target.setPointerCapture(pointerId);
    const { left, top, width, height } = target.getBoundingClientRect();
    centreOn((clientX - left) / width, (clientY - top) / height);
  };
  for (const name of ["pointerdown", "pointermove"]) el.addEventListener(name, move, { signal });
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

// In the corner of each cell: the state of its tasks, whether they are stale, and whether the cell has to be run.

export function showBadges(panel, link) {
  const shown = new WeakMap();
  const paint = () => {
    if (panel.isDisposed) return link.removeEventListener("change", paint);
    const { badges, dags, to_run } = link.known;
    const toRun = new Map(to_run.map(([id, ...rest]) => [id, rest]));
    for (const cell of panel.content.widgets) {
      const id = cell.model.id;
      const facts = [badges[dags[id]]?.[id], toRun.get(id)];
      const text = JSON.stringify(facts);
      if (text === (shown.get(cell) ?? "[null,null]")) continue;
      shown.set(cell, text);
      // A cell that is far from the viewport has no input yet.
      cell.ready.then(() => cell.isDisposed || draw(cell.inputArea.node, ...facts));
    }
  };
  link.addEventListener("change", paint);
  paint();
}

function draw(input, badge, toRun) {
  input.querySelector(".fnb-badge")?.remove();
  if (!badge && !toRun) return;
  const whole = element("div", "fnb-badge");
  if (toRun) whole.append(element("span", "fnb-badge-warning", ...toRun));
  if (badge?.mark) whole.append(element("span", badge.mark === "stale" ? "fnb-badge-warning" : "", badge.mark, badge.why));
  if (badge) {
    const [state, symbol] = [element("span", "", ` ${badge.text}`), element("b", "", badge.symbol)];
    symbol.style.color = badge.colour;
    state.prepend(symbol);
    whole.append(state);
  }
  input.append(whole);
}

function element(name, className, textContent = "", title = "") {
  return Object.assign(document.createElement(name), { className, textContent, title });
}

// The dashboard in a browser. `ask` sends the place to show, and perhaps an action, and resolves to {page, notice}.

const SECONDS_APART = 1.5;

/** Returns `go`, which moves to a place, and `stop`. `moved` hears of every move that the user makes. */
function mount(el, ask, moved = () => {}, place = {}) {
  el.classList.add("fnb-card", "fnb-dashboard", "mathjax_ignore", "tex2jax_ignore");
  el.innerHTML = `<input type="search" placeholder="Find a DAG or tag" aria-label="Find a DAG or tag">
    <main></main><div role="status" class="fnb-note" hidden></div>`;
  const [search, main, status] = el.children;
  let [shown, asked, waiting, isLost] = ["", 0, 0, false];

  const tell = (text) => Object.assign(status, { textContent: text, hidden: !text });
  function show(page) {
    const scrollers = () => [...main.querySelectorAll("[data-scroll]")];
    const before = new Map(scrollers().map((box) => [box.dataset.scroll, [box.scrollLeft, box.scrollTop]]));
    main.innerHTML = shown = page;
    for (const box of scrollers()) box.scrollTo(...(before.get(box.dataset.scroll) ?? [0, 0]));
  }
  async function refresh(action) {
    const turn = ++asked;
    waiting++;
    try {
      const { page, notice } = await ask({ place, action });
      if (action || isLost) tell(notice);
      isLost = false;
      if (turn === asked && page !== shown) show(page);
    } catch (error) {
      isLost = true;
      tell(`The dashboard's server did not answer: ${error.message}`);
    } finally {
      waiting--;
    }
  }
  function go(to) {
    place = to;
    search.value = place.query ?? "";
    tell("");
    refresh();
  }
  const move = (to) => (moved(to), go(to));

  el.addEventListener("click", ({ target }) => {
    const { do: verb, ...data } = target.closest("[data-do]")?.dataset ?? {};
    const nodes = target.closest("[data-nodes]")?.dataset.nodes;
    // A node's tooltip is "id: state".
    const node = nodes && target.closest("g:has(> title)")?.firstElementChild.textContent.replace(/: [^:]*$/, "");
    if (verb === "go") move(data);
    else if (verb === "turn") move({ ...place, from: data.to });
    else if (verb === "show_run") move({ dag: place.dag, ...data });
    else if (verb) refresh({ do: verb, ...data });
    else if (node && nodes === "task") move({ ...place, task: node });
    else if (node && !node.startsWith("asset:")) move({ dag: node });
  });
  search.addEventListener("input", () => go({ query: search.value }));
  const isSelecting = () => !getSelection().isCollapsed && el.contains(getSelection().anchorNode);
  const isWanted = () => !waiting && !document.hidden && el.offsetParent && !isSelecting();
  const timer = setInterval(() => isWanted() && refresh(), SECONDS_APART * 1000);
  go(place);
  return { go, stop: () => clearInterval(timer) };
}

/** On a page of its own, the place is the address's fragment, so that links and the Back button work. */
export function serve(el, token) {
  const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  async function ask(request) {
    const reply = await fetch("answer", { method: "POST", headers: { "X-XSRFToken": token }, body: JSON.stringify(request) });
    if (!reply.ok) throw new Error(reply.statusText);
    return reply.json();
  }
  history.replaceState(null, "", location.pathname + location.hash); // Keeps the token out of the address bar.
  const { go } = mount(el, ask, (to) => history.pushState(null, "", `#${new URLSearchParams(to)}`), here());
  addEventListener("popstate", () => go(here()));
}

export default {
  render({ model, el }) {
    const pending = new Map();
    const hear = ({ id, ...answer }) => (pending.get(id)?.(answer), pending.delete(id));
    const ask = (request) =>
      new Promise((resolve) => {
        const id = Math.random().toString(36);
        pending.set(id, resolve);
        model.send({ id, ...request });
      });
    model.on("msg:custom", hear);
    const { stop } = mount(el, ask);
    return () => (stop(), model.off("msg:custom", hear));
  },
};

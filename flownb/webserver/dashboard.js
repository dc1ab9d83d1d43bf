// The dashboard in a browser. It sends the place on show and what was pressed, and Python answers with the next place
// and its page. An element with `data-do`, a form with `data-action` and a field with `data-typed` name an action.
// It follows panels.js.

const SECONDS_APART = 1.5;
const SECONDS_OF_NOTICE = 8;
const LEGIBLE_ZOOM = 0.66;

/** `ask` sends a request. `moved(place, isTyping)` hears of each move that the user makes. */
function mount(el, ask, moved = () => {}, place = {}) {
  el.classList.add("fnb-card", "fnb-ui", "fnb-themed", "fnb-dashboard", "mathjax_ignore", "tex2jax_ignore");
  el.innerHTML = `<main></main><div role="status" hidden></div>`;
  const [main, status] = el.children;
  const zoom = graphControls(el, main);
  // Requests go one at a time, since each starts from the place that the last one led to.
  let queue = Promise.resolve();
  let [shown, waiting, isLost, isSignedOut, noticeTimer, restUntil] = ["", 0, false, false, undefined, 0];

  function tell(text, isProblem = false) {
    clearTimeout(noticeTimer);
    Object.assign(status, { textContent: text, hidden: !text, className: isProblem ? "fnb-problem" : "" });
    if (text && !isProblem) noticeTimer = setTimeout(tell, SECONDS_OF_NOTICE * 1000, "");
  }

  function askToSignIn(message, login) {
    isSignedOut = true;
    fill(main, (shown = ""));
    tell(`${message} `, true);
    const href = `${login}?${new URLSearchParams({ next: location.pathname + location.search })}`;
    status.append(Object.assign(document.createElement("a"), { href, textContent: "Sign in again" }));
  }

  async function exchange(action, source) {
    const began = performance.now();
    const answer = await ask({ place, action });
    restUntil = performance.now() + 3 * (performance.now() - began);
    if (answer.login) return askToSignIn(answer.message, answer.login);
    if (!answer.page) throw new Error(answer.message);
    if (action || isLost) tell(answer.notice, answer.has_failed);
    isLost = false;
    const before = place;
    place = answer.place;
    if (action && JSON.stringify(place) !== JSON.stringify(before)) moved(place, "text" in action);
    if (answer.page !== shown) fill(main, (shown = answer.page));
    if (source instanceof HTMLFormElement && !answer.has_failed) source.reset();
    for (const box of main.querySelectorAll("[data-typed]")) {
      if (box !== document.activeElement) box.value = box.defaultValue;
    }
    zoom.follow(place, before);
    if (place.form && !before.form) main.querySelector(".fnb-form [required], .fnb-form > button")?.focus();
    if (place.edit && place.edit !== before.edit) main.querySelector(".fnb-form div > *")?.focus();
  }

  function send(action, source) {
    waiting++;
    queue = queue
      .then(() => exchange(action, source))
      .catch((error) => {
        isLost = true;
        tell(`The dashboard got no answer. ${error.message}`, true);
      })
      .finally(() => waiting--);
  }

  el.addEventListener("click", ({ target, detail }) => {
    const source = target.closest("[data-do]");
    // The second click of a double one would repeat a change, or undo a pause.
    if (source && !(detail > 1 && source.matches(".fnb-change, .fnb-stop"))) send({ ...source.dataset });
    if (target === status) tell("");
  });
  let isSubmitting = false;
  el.addEventListener("submit", (event) => {
    event.preventDefault();
    if (isSubmitting) return;
    const { action, ...data } = event.target.dataset;
    isSubmitting = true;
    send({ ...Object.fromEntries(new FormData(event.target)), ...data, do: action }, event.target);
    queue.then(() => (isSubmitting = false));
  });
  let typing;
  el.addEventListener("input", ({ target }) => {
    if (!target.dataset.typed) return;
    clearTimeout(typing);
    typing = setTimeout(send, 120, { do: target.dataset.typed, text: target.value });
  });
  el.addEventListener("keydown", ({ target, key }) => {
    if (!target.dataset.typed || key !== "Enter") return;
    clearTimeout(typing);
    send({ do: target.dataset.typed, text: target.value, step: "" });
  });

  const followTheme = () => el.isConnected && (el.dataset.theme = isDark(el.parentElement) ? "dark" : "light");
  // A log that grows would drop the selection.
  const isSelecting = () =>
    !getSelection().isCollapsed && el.querySelector(".fnb-log")?.contains(getSelection().anchorNode);
  const isInSight = () => !document.hidden && el.offsetParent;
  const timer = setInterval(() => {
    followTheme();
    if (!waiting && !isSignedOut && isInSight() && !isSelecting() && performance.now() > restUntil) send();
  }, SECONDS_APART * 1000);
  followTheme();
  send();
  queue.then(followTheme);

  function go(to) {
    queue = queue.then(() => {
      place = to;
      if (document.activeElement?.dataset.typed) document.activeElement.blur();
      tell("");
    });
    send();
  }
  return { go, stop: () => clearInterval(timer) };
}

/** Zooming and dragging the graph, and keeping its selected task in sight. */
function graphControls(el, main) {
  const box = () => main.querySelector(".fnb-picture");
  const natural = (side) => Number(box().firstChild.getAttribute(side));
  const fitted = () => Math.min(1, (box().clientWidth - 2) / natural("width"));
  let [chosen, drawn] = [null, null];

  function apply() {
    if (!box()) return;
    el.style.setProperty("--fnb-width", `${natural("width") * scale()}px`);
    const { scrollLeft, scrollTop, clientWidth, clientHeight, scrollWidth: width, scrollHeight: height } = box();
    markOnMinimap(el, [scrollLeft / width, scrollTop / height, clientWidth / width, clientHeight / height]);
  }
  const scale = () => chosen ?? Math.max(LEGIBLE_ZOOM, fitted());
  function zoomBy(factor) {
    const room = parseFloat(getComputedStyle(box()).maxHeight) - 2;
    chosen = factor ? Math.max(0.05, Math.min(3, scale() * factor)) : Math.min(fitted(), room / natural("height"));
    apply();
  }
  function reveal() {
    const node = box()?.querySelector(".fnb-selected")?.getBoundingClientRect();
    if (!node) return;
    const frame = box().getBoundingClientRect();
    const off = (start, end, size) => (node[start] < frame[start] || node[end] > frame[end]
      ? node[start] - frame[start] - (frame[size] - node[size]) / 2 : 0);
    box().scrollBy(off("left", "right", "width"), off("top", "bottom", "height"));
  }

  el.addEventListener("click", ({ target }) => target.dataset.zoom && zoomBy(Number(target.dataset.zoom)));
  el.addEventListener("wheel", (event) => {
    if (!(event.ctrlKey || event.metaKey) || !event.target.closest(".fnb-picture")) return;
    event.preventDefault();
    zoomBy(event.deltaY < 0 ? 1.1 : 0.9);
  }, { passive: false });
  el.addEventListener("pointermove", ({ target, buttons, pointerType, movementX, movementY }) => {
    if (buttons === 1 && pointerType === "mouse") target.closest(".fnb-picture > svg")?.parentElement.scrollBy(-movementX, -movementY);
  });
  el.addEventListener("scroll", ({ target }) => target === box() && apply(), { capture: true });
  followMinimap(el, (x, y) => {
    const { scrollWidth, scrollHeight, clientWidth, clientHeight } = box();
    box().scrollTo(x * scrollWidth - clientWidth / 2, y * scrollHeight - clientHeight / 2);
  });
  new ResizeObserver(apply).observe(el);

  return {
    follow(place, before) {
      const isNew = box() !== drawn;
      if (isNew) [chosen, drawn] = [null, box()];
      apply();
      if (isNew || place.task !== before.task) reveal();
    },
  };
}

/** On a page of its own, the place is the address's query, so that links and the Back button work. */
export function serve(el) {
  function here() {
    const { token, ...place } = Object.fromEntries(new URLSearchParams(location.search));
    return place;
  }
  const address = (place) => `${location.pathname}?${new URLSearchParams(place)}`.replace(/\?$/, "");
  const name = (place) => (document.title = [place.dag ?? place.view, "flownb"].filter(Boolean).join(" · "));
  async function ask(request) {
    const headers = { "X-XSRFToken": el.dataset.xsrf };
    return (await fetch("answer", { method: "POST", headers, body: JSON.stringify(request) })).json();
  }
  let wasTyping = false;
  function moved(place, isTyping) {
    history[isTyping && wasTyping ? "replaceState" : "pushState"](null, "", address(place));
    wasTyping = isTyping;
    name(place);
  }
  history.replaceState(null, "", address(here())); // This also takes the token out of the address bar.
  name(here());
  const { go } = mount(el, ask, moved, here());
  addEventListener("popstate", () => {
    wasTyping = false;
    name(here());
    go(here());
  });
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

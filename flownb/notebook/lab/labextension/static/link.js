// Tells a notebook's kernel of its cells, and keeps what the kernel answers. The kernel's side is in `document/live.py`
// and `lab/link.py`. Nothing is sent for a notebook that does not use flownb.

const TYPE = "application/vnd.flownb.notebook+json";
const USES_FLOWNB = /flownb|^\s*%%?(dag|task|flow)\b/m;
/** Milliseconds without a change, after which the kernel is told. */
const PAUSE = 300;

const links = new WeakMap();

/** Two views of one notebook share a link. */
export function linkOf({ context }) {
  if (!links.has(context)) links.set(context, new Link(context));
  return links.get(context);
}

/** Fires "change" when `known` has changed. */
class Link extends EventTarget {
  #context;
  #page = Math.random().toString(36).slice(2);
  #version = 0;
  /** The cells that the kernel has not heard of as they are now, and whether their order has changed. */
  #edited = new Set();
  #isRearranged = true;
  #isWanted = false;
  #watched = new WeakSet();
  #timer;
  #asking = 0;
  /** The number of the kernel's last message, or -1 if one has been missed. See `lab/messages.py`. */
  #heard;
  /** More to ask the kernel for, each time. */
  wishes = {};
  known;
  cellsRun = 0;

  constructor(context) {
    super();
    this.#context = context;
    this.#forget();
    context.ready.then(() => {
      context.model.cells.changed.connect(() => this.#rearranged());
      this.#rearranged();
    });
    const session = context.sessionContext;
    session.kernelChanged.connect(() => this.#attach());
    session.iopubMessage.connect((_, { content }) => content.data?.[TYPE] && this.#hear(content.data[TYPE]));
    session.statusChanged.connect((_, status) => status.endsWith("restarting") && this.#forget());
    this.#attach();
  }

  get #kernel() {
    return this.#context.sessionContext.session?.kernel;
  }

  #forget() {
    this.#version = 0;
    this.#heard = -1;
    this.known = { dags: {}, tasks: {}, badges: {}, to_run: [], graph: null };
    this.dispatchEvent(new Event("change"));
  }

  #rearranged() {
    for (const cell of this.#context.model.cells) {
      if (this.#watched.has(cell)) continue;
      this.#watched.add(cell);
      cell.sharedModel.changed.connect((_, change) => change.sourceChange && this.#edit(cell));
      this.#edit(cell);
    }
    this.#isRearranged = true;
    this.askSoon();
  }

  #edit(cell) {
    this.#edited.add(cell);
    this.#isWanted ||= cell.type === "code" && USES_FLOWNB.test(cell.sharedModel.getSource());
    this.askSoon();
  }

  /** JupyterLab has no hook for a request's metadata, so this takes the place of the connection's method. */
  #attach() {
    const kernel = this.#kernel;
    this.#forget();
    if (!kernel || this.#watched.has(kernel)) return;
    this.#watched.add(kernel);
    const request = kernel.requestExecute.bind(kernel);
    kernel.requestExecute = (content, dispose, metadata) => {
      if (!this.#isWanted || !(metadata?.cellId || metadata?.flownb)) return request(content, dispose, metadata);
      // The kernel keeps nothing that it is told before flownb is loaded.
      if (content.code.includes("load_ext")) this.#version = 0;
      const future = request(content, dispose, { ...metadata, flownb: { ...metadata.flownb, ...this.#news() } });
      const ended = (reply) => {
        if (reply?.content?.status === "aborted") this.#version = 0;
        if (metadata.cellId) this.cellsRun += 1;
        if (metadata.cellId || !this.#version) this.askSoon();
      };
      future.done.then(ended, ended);
      return future;
    };
    this.askSoon();
  }

  #news() {
    const { model, sessionContext } = this.#context;
    const news = { page: this.#page, notebook: sessionContext.session.id };
    const isWhole = this.#version === 0;
    if (isWhole || this.#isRearranged || this.#edited.size) {
      const changed = [...(isWhole ? model.cells : this.#edited)].filter((cell) => !cell.isDisposed);
      news.cells = Object.fromEntries(changed.map((cell) => [cell.id, [cell.type, cell.sharedModel.getSource()]]));
      if (isWhole || this.#isRearranged) news.order = Array.from(model.cells, (cell) => cell.id);
      this.#edited.clear();
      this.#isRearranged = false;
      this.#version += 1;
    }
    return { ...news, version: this.#version };
  }

  #hear({ number, whole, resend, badges = {}, to_run, graph = null }) {
    this.#heard = whole || number === this.#heard + 1 ? number : -1;
    if (resend) {
      this.#version = 0;
      return this.askSoon();
    }
    for (const [dag, changed] of Object.entries(badges)) Object.assign((this.known.badges[dag] ??= {}), changed);
    Object.assign(this.known, whole, to_run && { to_run, graph });
    this.dispatchEvent(new Event("change"));
  }

  /** A busy kernel is asked once, however long it stays busy. */
  askSoon() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => (this.#asking ? this.askSoon() : this.ask()), PAUSE);
  }

  flush() {
    if (this.#isRearranged || this.#edited.size) this.ask();
  }

  /** The kernel's answer, or nothing if it has not loaded flownb. */
  async ask(wishes = {}) {
    clearTimeout(this.#timer);
    const kernel = this.#kernel;
    if (!this.#isWanted || !kernel || kernel.status === "dead" || this.#context.isDisposed) return;
    let answer;
    this.#asking += 1;
    try {
      if ((await kernel.info).language_info.name !== "python") return;
      const content = { code: "pass", silent: true, store_history: false, stop_on_error: false };
      const future = kernel.requestExecute(content, true, { flownb: { ...this.wishes, ...wishes, heard: this.#heard } });
      const take = (_, { parent_header, content }) => {
        if (parent_header.msg_id === future.msg.header.msg_id && content.data?.[TYPE]?.to_run) answer = content.data[TYPE];
      };
      kernel.iopubMessage.connect(take);
      await future.done.finally(() => kernel.iopubMessage.disconnect(take));
    } catch {
      // The kernel was restarted or shut down first.
    } finally {
      this.#asking -= 1;
    }
    return answer;
  }
}

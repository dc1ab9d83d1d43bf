// JupyterLab loads an extension as a container of Webpack's module federation. This is one, written by hand.
(() => {
  const folder = new URL(".", document.currentScript.src);
  let shared;

  /** One of the application's own packages. There is one version of each. */
  const take = async (name) => (await Object.values(shared[name])[0].get())();

  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB.flownb = {
    init(scope) {
      shared = scope;
    },
    async get() {
      const names = ["@jupyterlab/apputils", "@jupyterlab/notebook", "@jupyterlab/rendermime", "@lumino/widgets"];
      const [{ plugin }, apputils, notebook, rendermime, widgets] = await Promise.all([
        import(new URL("plugin.js", folder)),
        ...names.map(take),
      ]);
      const href = new URL("style.css", folder);
      document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
      return () => ({ __esModule: true, default: plugin({ apputils, notebook, rendermime, widgets }) });
    },
  };
})();

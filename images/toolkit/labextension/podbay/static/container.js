// The module-federation container through which Jupyter loads this extension.
// A bundler would generate it; written out, it lets the other files be plain ES modules.
(() => {
  const folder = document.currentScript.src;
  let scope;

  const styles = document.createElement("link");
  Object.assign(styles, { rel: "stylesheet", href: new URL("podbay.css", folder) });
  document.head.append(styles);

  // All at once. Otherwise each is found only when its importer has come, and Jupyter waits for the last.
  const { podbayModules } = JSON.parse(document.getElementById("jupyter-config-data").textContent);
  for (const name of podbayModules) {
    const link = document.createElement("link");
    document.head.append(Object.assign(link, { rel: "modulepreload", href: new URL(name, folder) }));
  }

  (window._JUPYTERLAB ??= {}).podbay = {
    init(sharedScope) {
      scope = sharedScope;
    },

    async get() {
      const address = new URL("plugins.js", folder);
      const plugins = await import(address).catch((error) => {
        dispatchEvent(new CustomEvent("podbay:script-lost", { detail: address })); // for load-guard.js
        throw error;
      });
      return () => ({ __esModule: true, default: plugins.default }); // Jupyter writes to this object
    },

    // The page's own instance of a package: tokens and classes are compared by identity.
    async shared(name) {
      const versions = Object.values(scope[name]);
      const factory = await (versions.find((version) => version.loaded) ?? versions[0]).get();
      return factory();
    },
  };
})();

// Draws the widgets of ipywidgets 7 with the toolkit's classes for version 8, so that either works at once.

const { shared } = window._JUPYTERLAB.podbay;
const { IJupyterWidgetRegistry } = await shared("@jupyter-widgets/base");

const SIDES = ["top", "right", "bottom", "left"];

// For each trait that version 8 renamed: what its value means there.
const TRANSLATIONS = {
  border: (border) => Object.fromEntries(SIDES.map((side) => [`border_${side}`, border])),
  description_tooltip: (tooltip) => ({ tooltip, description_allow_html: true }),
  _titles: (titles) => ({ titles: Object.assign([], titles) }),
  _playing: (playing) => ({ playing }),
  _repeat: (repeat) => ({ repeat }),
};

function forVersion7(Model) {
  return class extends Model {
    static serializers = { ...Model.serializers, data: { serialize: (buffers) => [...buffers] } };

    initialize(attributes, options) {
      super.initialize(attributes, options);
      for (const [trait, translate] of Object.entries(TRANSLATIONS)) {
        const apply = () => this.set_state(translate(this.get(trait)));
        if (trait in attributes) apply();
        this.on(`change:${trait}`, apply);
      }
      if ("_counter" in attributes) this.on("change:value", () => sendUploads(this));
    }
  };
}

function sendUploads(model) {
  const files = model.get("value");
  model.set({
    _counter: model.get("_counter") + files.length,
    data: files.map((file) => file.content),
    metadata: files.map(({ name, type, size, last_modified }) => ({ name, type, size, lastModified: last_modified })),
  });
  model.save_changes();
}

async function exportsOf(name) {
  const entries = Object.entries(await shared(name));
  return Object.fromEntries(entries.map(([key, value]) => [key, key.endsWith("Model") ? forVersion7(value) : value]));
}

export const widgets7Plugin = {
  id: "podbay:widgets-7",
  description: "Draws the widgets of ipywidgets 7.",
  autoStart: true,
  requires: [IJupyterWidgetRegistry],
  activate(app, registry) {
    for (const [name, version] of [
      ["@jupyter-widgets/base", "1.2.0"],
      ["@jupyter-widgets/controls", "1.5.0"],
    ]) {
      let loading;
      registry.registerWidget({ name, version, exports: () => (loading ??= exportsOf(name)) });
    }
  },
};

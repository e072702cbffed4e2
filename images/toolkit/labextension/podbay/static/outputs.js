// Shows the output that the server has recorded for this tab, and tells it where the tab's cells are in the file.

import { request } from "./requests.js";

const LOOK_MS = 1000;

export function followEarlierRuns(opener) {
  const followed = new WeakSet();
  opener.opened.connect(async (_, { context }) => {
    if (followed.has(context) || !context.model.cells) return;
    followed.add(context);
    await context.ready;
    const cells = new SavedCells(context);
    await context.sessionContext.ready;
    const shown = new Map();
    let following = follow(context, cells, shown);
    context.sessionContext.connectionStatusChanged.connect((_, status) => {
      if (status === "connected") following = following.then(() => follow(context, cells, shown));
    });
  });
}

function route(context) {
  const kernel = !context.isDisposed && context.sessionContext.session?.kernel;
  return kernel && `podbay/outputs/${kernel.id}?tab=${kernel.clientId}`;
}

function codeCells(context) {
  return [...context.model.cells].filter((cell) => cell.type === "code");
}

/** The code cells as the file has them. Before format 4.5 it holds no ids, so only the tab knows which is which. */
class SavedCells {
  #context;
  #saved;
  #saving = null;

  constructor(context) {
    this.#context = context;
    const now = () => codeCells(context).map((cell) => [cell.id, cell.sharedModel.getSource()]);
    this.#tell(now());
    context.saveState.connect((_, state) => {
      if (state === "completed") this.#tell(this.#saving ?? now());
      this.#saving = state === "started" ? now() : null;
    });
    context.model.stateChanged.connect((_, { name, newValue }) => {
      if (name === "dirty" && !newValue && !this.#saving) this.#tell(now()); // it was read again from the disk
    });
    context.sessionContext.kernelChanged.connect(() => this.#tell(this.#saved));
    context.sessionContext.connectionStatusChanged.connect((_, status) => {
      if (status === "connected") this.#tell(this.#saved);
    });
  }

  /** This tab's id for a cell that the server names by its source, and its number among its twins. */
  idAt([source, number, total]) {
    const twins = this.#saved.filter((cell) => cell[1] === source);
    return twins.length === total ? twins[number][0] : undefined;
  }

  #tell(cells) {
    this.#saved = cells;
    const path = route(this.#context);
    if (path) request("PUT", path, { cells }).catch(() => {}); // it is told again on reconnecting
  }
}

/** `shown` holds this tab's id for each cell that another tab ran, so that an edit does not lose it. */
async function follow(context, saved, shown) {
  let since = 0;
  for (let more = true; more && route(context); await new Promise((go) => setTimeout(go, LOOK_MS))) {
    const path = `${route(context)}&since=${since}`;
    const news = await request("GET", path).catch((error) => ({ runs: [], more: !error.code }));
    for (const run of context.isDisposed ? [] : news.runs) {
      const id = shown.get(run.cell_id) ?? (run.place && saved.idAt(run.place));
      const cells = codeCells(context);
      const cell = cells.find((each) => each.id === run.cell_id) ?? cells.find((each) => each.id === id);
      if (cell) {
        shown.set(run.cell_id, cell.id);
        show(run, cell);
      }
      since = Math.max(since, run.version);
    }
    more = news.more;
  }
}

function show(run, cell) {
  const state = run.done ? "idle" : "running";
  if (cell.executionState !== state) cell.executionState = state;
  if (run.done && cell.executionCount !== run.execution_count) cell.executionCount = run.execution_count;
  // Only from the first difference on, or plots and widgets would be drawn anew each second.
  const shown = cell.outputs.toJSON();
  const same = run.outputs.findIndex((output, index) => !alike(output, shown[index]));
  if (same === -1 && shown.length === run.outputs.length) return;
  cell.trusted = true; // this user ran it
  if (same === -1 || shown.length > run.outputs.length) return cell.outputs.fromJSON(run.outputs);
  run.outputs.forEach((output, index) => {
    if (index >= same && index < cell.outputs.length) cell.outputs.set(index, output);
    else if (index >= same) cell.outputs.add(output);
  });
}

function alike(first, second) {
  const essence = (output) => JSON.stringify([output?.text, output?.data, output?.traceback]);
  return essence(first) === essence(second);
}

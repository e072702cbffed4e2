// Shows the output of cells that an earlier tab started, as the server has recorded it.

import { request } from "./requests.js";

const LOOK_MS = 1000;

export function followEarlierRuns(opener) {
  const followed = new WeakSet();
  opener.opened.connect(async (_, { context }) => {
    if (followed.has(context) || !context.model.cells) return;
    followed.add(context);
    await Promise.all([context.ready, context.sessionContext.ready]);
    let since = 0;
    for (let more = true; more && !context.isDisposed; await new Promise((go) => setTimeout(go, LOOK_MS))) {
      const kernel = context.sessionContext.session?.kernel;
      if (!kernel) return;
      const path = `podbay/outputs/${kernel.id}?tab=${kernel.clientId}&since=${since}`;
      const news = await request("GET", path).catch((error) => ({ runs: [], more: !error.code }));
      for (const run of context.isDisposed ? [] : news.runs) {
        show(run, [...context.model.cells].filter((cell) => cell.type === "code"));
        since = Math.max(since, run.version);
      }
      more = news.more;
    }
  });
}

function show(run, cells) {
  const cell =
    cells.find((each) => each.id === run.cell_id) ?? cells.find((each) => each.sharedModel.getSource() === run.code);
  if (!cell) return;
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

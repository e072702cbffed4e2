// Podbay inside JupyterLab and Notebook. docs/researchers/jupyter.md describes what a person sees.

import { reportActivity, warnBeforeIdleStop } from "./activity.js";
import { redirectLocalAddresses } from "./apps.js";
import { Bar } from "./bar.js";
import { Documents } from "./documents.js";
import { explainEnd } from "./ending.js";
import { offerNewExtensions } from "./extensions.js";
import { IpuPanel } from "./ipu-panel.js";
import {
  ICommandPalette,
  IConnectionLost,
  IConnectionStatus,
  IDocumentManager,
  IDocumentWidgetOpener,
} from "./jupyter.js";
import { followEarlierRuns } from "./outputs.js";
import { offerTurn, takeTurn } from "./queue.js";
import { Session } from "./session.js";
import { extend, saveBeforeDeadline, warnBeforeDeadline } from "./time-limit.js";
import { announceWarnings, showWarnings } from "./warnings.js";
import { widgets7Plugin } from "./widgets-7.js";

const session = new Session();

const sessionPlugin = {
  id: "podbay:session",
  description: "The countdown, warnings, and saving before a stop.",
  autoStart: true,
  requires: [IDocumentManager, IDocumentWidgetOpener],
  optional: [ICommandPalette, IConnectionStatus],
  activate(app, documentManager, opener, palette, connection) {
    const documents = new Documents(app.serviceManager.contents, opener);
    const panel = new IpuPanel();
    const actions = {
      extend: () => extend(session),
      takeTurn: () => takeTurn(session, documents),
      showWarnings: () => showWarnings(session),
      runAsJob: async () => {
        const path = documentManager.contextForWidget(app.shell.currentWidget)?.path ?? "";
        await documents.saveAll();
        window.open(`${session.consoleUrl}run/?${new URLSearchParams({ path })}`, "_blank");
      },
      toggleIpus: () => (panel.isVisible ? app.shell.collapseLeft() : app.shell.activateById(panel.id)),
    };
    app.shell.add(new Bar(session, actions), "top", { rank: 20000 });
    app.shell.add(panel, "left", { rank: 250 });

    for (const [command, label, execute] of [
      ["podbay:extend", "Extend the Session", actions.extend],
      ["podbay:run-as-job", "Run as Job…", actions.runAsJob],
      ["podbay:ipus", "Show or Hide the IPUs", actions.toggleIpus],
    ]) {
      app.commands.addCommand(command, { label, execute });
      palette?.addItem({ command, category: "Podbay" });
    }

    for (const selector of [".jp-Notebook", ".jp-FileEditor"]) {
      app.contextMenu.addItem({ command: "podbay:run-as-job", selector });
    }

    followEarlierRuns(opener);
    reportActivity();
    redirectLocalAddresses(session);
    saveBeforeDeadline(session, documents);
    session.start(() => documents.saveAll());
    session.ended.then(() => {
      documentManager.autosave = false;
      if (connection) connection.isConnected = false; // pauses Jupyter's polling
    });

    // Until then, Jupyter has nowhere to show a notification.
    app.restored.then(() => {
      warnBeforeDeadline(session);
      warnBeforeIdleStop(session);
      announceWarnings(session);
      offerNewExtensions(session, documents);
      offerTurn(session, actions.takeTurn);
      session.ended.then((reason) => explainEnd(session, documents, reason));
    });
  },
};

const connectionLostPlugin = {
  id: "podbay:connection-lost",
  description: "Replaces Jupyter's connection error, which cannot tell an end from an outage.",
  provides: IConnectionLost,
  activate: () => () => session.refresh(),
};

export default [sessionPlugin, connectionLostPlugin, widgets7Plugin];

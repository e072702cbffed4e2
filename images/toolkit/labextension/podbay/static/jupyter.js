// What this extension uses of Jupyter. JupyterLab and Notebook both share all of it.

const { shared } = window._JUPYTERLAB.podbay;

export const { IConnectionLost } = await shared("@jupyterlab/application");
export const { Dialog, ICommandPalette, Notification, showDialog } = await shared("@jupyterlab/apputils");
export const { PageConfig } = await shared("@jupyterlab/coreutils");
export const { IDocumentManager, IDocumentWidgetOpener } = await shared("@jupyterlab/docmanager");
export const { IConnectionStatus, ServerConnection } = await shared("@jupyterlab/services");
export const { LabIcon } = await shared("@jupyterlab/ui-components");
export const { Poll } = await shared("@lumino/polling");
export const { Signal } = await shared("@lumino/signaling");
export const { Widget } = await shared("@lumino/widgets");

// An app that starts in a cell names 127.0.0.1, which to the browser is the reader's own machine.
// Its frame and its links are pointed at the gateway instead. The notebook's file is not changed.

import { ServerConnection } from "./jupyter.js";

const LOCAL = /^http:\/\/(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):(\d+)\/?(.*)$/s;
const ADDRESSES = { iframe: "src", a: "href" };

export function redirectLocalAddresses(session) {
  const { baseUrl } = ServerConnection.makeSettings();

  function redirect(node) {
    const attribute = ADDRESSES[node.localName];
    const address = node.getAttribute(attribute);
    const [, port, page] = LOCAL.exec(address) ?? [];
    // The console may itself be on localhost:8000, where many apps are too. Only its inner pages are certain.
    const isPodbays = [baseUrl, new URL("..", session.consoleUrl).href].some((own) => address.startsWith(own));
    if (port && !isPodbays && node.closest(".jp-Cell, .jp-OutputArea")) {
      // A new element, so that the load which a frame has begun is dropped.
      const copy = node.cloneNode(true);
      copy.setAttribute(attribute, `${baseUrl}podbay-gateway/apps/${port}/${page}`);
      node.replaceWith(copy);
    }
  }

  const candidates = 'iframe[src^="http://"], a[href^="http://"]';
  new MutationObserver((changes) => {
    for (const node of changes.flatMap((change) => [...change.addedNodes])) {
      if (node.matches?.(candidates)) redirect(node);
      node.querySelectorAll?.(candidates).forEach(redirect);
    }
  }).observe(document.body, { childList: true, subtree: true });
}

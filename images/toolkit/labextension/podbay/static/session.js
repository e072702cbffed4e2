// What the tab knows of its session. The sandbox pushes `status`; the gateway is asked for `record`.

import { Signal } from "./jupyter.js";
import { openSocket, request } from "./requests.js";

const QUEUE_POLL_MS = 4000;
const RECONNECT_MS = [250, 500, 1000, 1000, 2000, 5000];
const TRIES_BEFORE_SAYING = 4;

export class Session {
  status = null;
  record = null;
  hasEnded = false;
  leaving = false; // the person is on the way to the console, and needs no word of the end

  #changed = new Signal(this);
  #clockOffset = 0;
  #failedConnections = 0;
  #resolveEnded;

  /** Resolves to a sentence on why the session ended. */
  ended = new Promise((resolve) => (this.#resolveEnded = resolve));

  /** `beforeStop` is awaited when the session is told to stop; the server waits a few seconds for it. */
  start(beforeStop) {
    this.#connect(beforeStop);
    this.refresh();
    setInterval(() => this.#changed.emit(), 1000);
    setInterval(() => {
      if (!this.hasEnded && (this.status?.files_only || !this.record)) this.refresh();
    }, QUEUE_POLL_MS);
  }

  /** Calls `listener` at each change, and each second, from the moment that there is a status. */
  watch(listener) {
    const tell = () => this.status && listener();
    this.#changed.connect(tell);
    tell();
  }

  /** By the sandbox's clock, since the browser's may be wrong. */
  secondsUntil(moment) {
    return moment ? Math.max(0, moment - Date.now() / 1000 - this.#clockOffset) : Infinity;
  }

  get secondsLeft() {
    return this.secondsUntil(this.status.deadline);
  }

  get isCutOff() {
    return this.#failedConnections >= TRIES_BEFORE_SAYING && !this.hasEnded && !this.status.stopping;
  }

  get consoleUrl() {
    // The gateway sends a browser that opens this address on to the console.
    return this.record?.workspace.console_url ?? location.href;
  }

  /** Calls one of the gateway's routes, each of which answers with the session's record. */
  async ask(method, route, body) {
    try {
      this.record = await request(method, `podbay-gateway/${route}`, body);
    } catch (error) {
      if (error.code === "session_ended") this.#end(error.detail.replace("This session has ended. ", ""));
      throw error;
    }
    const { state, ended_at: endedAt, message } = this.record.session;
    if (endedAt || (state === "stopping" && this.#failedConnections)) this.#end(message);
    this.#changed.emit();
    return this.record;
  }

  /** A failure leaves what was known before. */
  refresh() {
    return this.ask("GET", "session").catch(() => null);
  }

  #connect(beforeStop) {
    const socket = openSocket("podbay/tab");
    let saving = null;
    socket.onmessage = ({ data }) => {
      this.status = JSON.parse(data);
      this.#clockOffset = this.status.now - Date.now() / 1000;
      this.#failedConnections = 0;
      if (this.status.stopping) saving ??= beforeStop().then(() => socket.send("saved"));
      this.#changed.emit();
    };
    socket.onclose = async () => {
      const pause = RECONNECT_MS[this.#failedConnections++] ?? RECONNECT_MS.at(-1);
      await this.refresh();
      // A sandbox keeps its deadline even when nobody is there to record the end.
      if (this.status?.stopping && this.#failedConnections > TRIES_BEFORE_SAYING) {
        this.#end(this.secondsLeft ? "It was stopped." : "It reached its time limit.");
      }
      if (!this.hasEnded) setTimeout(() => this.#connect(beforeStop), pause);
    };
  }

  #end(reason) {
    this.hasEnded = true;
    this.#resolveEnded(reason);
    this.#changed.emit();
  }
}

// The tab's open documents. Only the browser holds their edits, so only it can save them before a stop.

export class Documents {
  #contents;
  #contexts = new Set();
  #rescued = new Map();
  #saving = Promise.resolve();
  #tab = Math.random().toString(16).slice(2, 6);

  constructor(contents, opener) {
    this.#contents = contents;
    opener.opened.connect((_, { context }) => {
      if (this.#contexts.has(context)) return;
      this.#contexts.add(context);
      context.disposed.connect(() => this.#contexts.delete(context));
    });
  }

  /** The paths whose edits exist nowhere but in this tab. */
  get unsaved() {
    return this.#edited
      .filter((context) => this.#rescued.get(context)?.text !== context.model.toString())
      .map((context) => context.path);
  }

  /** The copies that were written because the file itself had changed on disk. */
  get copies() {
    return [...this.#rescued.values()].map((copy) => copy.path);
  }

  /** One round at a time, or a save under way would look like somebody else's change to the file. */
  saveAll() {
    const round = () => Promise.allSettled(this.#edited.map((context) => this.#save(context)));
    return (this.#saving = this.#saving.then(round));
  }

  get #edited() {
    return [...this.#contexts].filter((context) => context.isReady && context.model.dirty);
  }

  // Over a file that has changed, Jupyter would ask what to do, and nobody may be there to answer.
  async #save(context) {
    const onDisk = await this.#contents.get(context.path, { content: false, hash: true }).catch(() => null);
    const { hash, writable } = context.contentsModel;
    const conflicts = hash && onDisk?.hash && onDisk.hash !== hash;
    return conflicts || !writable ? this.#saveCopy(context) : context.save();
  }

  async #saveCopy(context) {
    const path = context.path.replace(/(\.[^./]+)?$/, (suffix) => `-unsaved-${this.#tab}${suffix}`);
    const text = context.model.toString();
    await this.#contents.save(path, { type: "file", format: "text", content: text });
    this.#rescued.set(context, { path, text });
  }
}

// An encoder's classes. The browser keeps the very bytes that the chip would have in its flash.

import { fromBase64 } from "./model.js";

const ERASED = 0xff;
const nameKey = (name) => name.normalize("NFC").toLowerCase();

export class Words {
  constructor({ c, described }) {
    this.c = c;
    this.described = described;
    this.encoder = described.encoder;
    this.key = `stapes/classes/${this.encoder.id}/${this.encoder.mostClasses}`;
    this.flash = this.bytesAt(c.flash_at(), c.flash_bytes());
  }

  /** Takes up what is kept, by an earlier visit or another tab. */
  open() {
    let cause;
    this.flash.fill(ERASED);
    try {
      this.flash.set(fromBase64(this.storage()?.getItem(this.key) ?? ""));
    } catch {
      cause = "they are damaged";
    }
    const status = this.c.open_classes();
    if (status) cause = this.encoder.statuses[status];
    if (cause) throw new Error(`The kept words can't be read: ${cause}. Forget them, and teach them again.`);
  }

  /** Each class's number, name and count of examples. */
  list() {
    const found = [];
    for (let number = 0; number < this.encoder.mostClasses; number++) {
      const examples = this.c.class_examples(number);
      if (!examples) continue;
      const bytes = this.bytesAt(this.c.class_name(), this.encoder.nameBytes);
      const name = new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes.slice(0, bytes.indexOf(0)));
      found.push({ number, name, examples });
    }
    return found;
  }

  /** The name as its class spells it. Throws now what would waste a recording. */
  settle(typed) {
    const name = typed.trim().normalize("NFC");
    const classes = this.list();
    const known = classes.find((each) => nameKey(each.name) === nameKey(name));
    if (known) return known.name;
    const { nameBytes, mostClasses } = this.encoder;
    if (!name || name.includes("\0")) throw new Error("Type the word first.");
    if (new TextEncoder().encode(name).length >= nameBytes) {
      throw new Error(`That name is too long: the chip keeps ${nameBytes - 1} bytes of UTF-8.`);
    }
    if (classes.length === mostClasses) {
      throw new Error(`There is room for only ${mostClasses} words. Remove one first.`);
    }
    return name;
  }

  add(name, embedding) {
    this.change(name, () => this.c.add_example(embedding.byteOffset));
  }

  remove(name) {
    this.change(name, this.c.remove_class);
  }

  /** Back to the classes that the bundle shipped with. */
  reset() {
    this.storage()?.removeItem(this.key);
    this.open();
  }

  /** The accepted class's name or null, the cosine that the best needs, and each class with its cosine. */
  match(embedding) {
    const accepted = this.c.match(embedding.byteOffset);
    const scores = new Int16Array(this.c.memory.buffer, this.c.scores_at(), this.encoder.mostClasses);
    const classes = this.list();
    return {
      name: classes.find(({ number }) => number === accepted)?.name ?? null,
      threshold: this.c.match_threshold() / this.described.scoreOne,
      scores: classes.map(({ name, number }) => ({ name, score: scores[number] / this.described.scoreOne })),
    };
  }

  change(name, apply) {
    this.bytesAt(this.c.name_at(), this.encoder.nameBytes).fill(0).set(new TextEncoder().encode(name));
    const status = apply();
    if (status) throw new Error(`That failed: ${this.encoder.statuses[status]}.`);
    try {
      const letters = Array.from(this.flash, (byte) => String.fromCharCode(byte));
      localStorage.setItem(this.key, btoa(letters.join("")));
    } catch {
      throw new Error("This browser's storage is full or off, so the change lasts only until a reload.");
    }
  }

  storage() {
    try {
      return localStorage;
    } catch {
      return null; // the user has blocked it
    }
  }

  bytesAt(address, count) {
    return new Uint8Array(this.c.memory.buffer, address, count);
  }
}

// The C library, through what exports.c gives.

export const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

export class Model {
  static async load(described) {
    const { instance } = await WebAssembly.instantiate(fromBase64(described.wasm));
    return new Model(instance.exports, described);
  }

  constructor(c, described) {
    this.c = c;
    this.described = described;
    this.samples = new Int16Array(c.memory.buffer, c.samples_at(), described.clipSamples);
  }

  /** The logits or the embedding. They lie in the module's memory, until the next clip. */
  classify(clip) {
    this.samples.set(clip);
    return new Int8Array(this.c.memory.buffer, this.c.classify(), this.c.output_count());
  }

  /** Each label with its share of the softmax. */
  shares(logits) {
    const best = Math.max(...logits);
    const odds = Array.from(logits, (logit) => Math.exp((logit - best) * this.described.logitScale));
    const all = odds.reduce((sum, each) => sum + each);
    return this.described.labels.map((name, at) => ({ name, score: odds[at] / all }));
  }

  startListening() {
    if (!this.c.listen()) throw new Error("The listener could not be set up.");
  }

  /** The events that the stream's next samples bring. */
  *hear(pcm) {
    const { c, described } = this;
    for (let at = 0; at < pcm.length; ) {
      const part = pcm.subarray(at, at + this.samples.length);
      this.samples.set(part);
      at += c.push(part.length);
      while (c.next_event()) {
        yield {
          timeS: c.event_sample() / described.listenerRateHz,
          number: c.event_label(),
          score: c.event_score() / described.scoreOne,
        };
      }
    }
  }
}

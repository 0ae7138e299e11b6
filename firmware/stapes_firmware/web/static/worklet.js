// Runs on the audio thread, and only hands the samples on.

const BLOCK_SAMPLES = 1024;

class Tap extends AudioWorkletProcessor {
  block = new Float32Array(BLOCK_SAMPLES);
  held = 0;

  process([[mono = []]]) {
    for (const sample of mono) {
      this.block[this.held++] = sample;
      if (this.held === BLOCK_SAMPLES) {
        this.port.postMessage(this.block);
        this.held = 0;
      }
    }
    return true;
  }
}

registerProcessor("tap", Tap);

// From the browser's floats, at its rate, to 16-bit PCM at the model's.

// A Kaiser-windowed sinc. Like the resampler that made the training clips, it is flat to 91% of
// the lower Nyquist frequency and stops what is above that frequency.
const ZERO_CROSSINGS = 64;
const CUTOFF = 0.955;
const BETA = 9;
const PHASES = 128;
export const FULL_SCALE = 32768;

/** A function that takes a stream's blocks in turn, and gives the PCM that each completes. */
export function resampler(fromHz, toHz) {
  if (fromHz === toHz) return toPcm;
  const narrowing = Math.min(1, toHz / fromHz);
  const reach = Math.ceil(ZERO_CROSSINGS / narrowing);
  const filters = Array.from({ length: PHASES + 1 }, (_, phase) =>
    lowPass(reach, CUTOFF * narrowing, phase / PHASES),
  );
  let held = new Float32Array(reach - 1);
  let dropped = 0;
  let given = 0;

  return (block) => {
    const input = new Float32Array(held.length + block.length);
    input.set(held);
    input.set(block, held.length);
    const output = [];
    const position = () => (given * fromHz) / toHz - dropped;
    for (; Math.floor(position()) + 2 * reach <= input.length; given++) {
      const first = Math.floor(position());
      const phase = (position() - first) * PHASES;
      const before = filters[Math.floor(phase)];
      const after = filters[Math.floor(phase) + 1];
      const share = phase % 1;
      let sum = 0;
      for (let tap = 0; tap < before.length; tap++) {
        sum += input[first + tap] * (before[tap] + share * (after[tap] - before[tap]));
      }
      output.push(sum);
    }
    const spent = Math.floor(position());
    held = input.subarray(spent);
    dropped += spent;
    return toPcm(output);
  };
}

function toPcm(samples) {
  return Int16Array.from(samples, (sample) =>
    Math.max(-FULL_SCALE, Math.min(FULL_SCALE - 1, Math.round(sample * FULL_SCALE))),
  );
}

function lowPass(reach, cutoff, offset) {
  return Float32Array.from({ length: 2 * reach }, (_, tap) => {
    const distance = tap - (reach - 1) - offset;
    const sinc = distance ? Math.sin(Math.PI * cutoff * distance) / (Math.PI * distance) : cutoff;
    return (sinc * bessel(BETA * Math.sqrt(1 - (distance / reach) ** 2))) / PEAK_OF_WINDOW;
  });
}

/** The modified Bessel function I₀. */
function bessel(x) {
  let sum = 1;
  for (let k = 1, term = 1; term > 1e-10 * sum; k++) {
    term *= (x / (2 * k)) ** 2;
    sum += term;
  }
  return sum;
}

const PEAK_OF_WINDOW = bessel(BETA);

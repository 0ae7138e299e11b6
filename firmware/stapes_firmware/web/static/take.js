// Puts a take's sound in the middle of the model's window, where it was in training. These are
// the main rules of stapes_datasets.window, and a test holds the two together.

import { FULL_SCALE } from "./resample.js";

const FRAME_S = 0.01;
const HUM_SPAN_S = 0.0034; // less a moving average this long, nothing under 200 Hz is left
const CLICK_FRAMES = 3;
const PAUSE_FRAMES = 25;
const ABOVE_FLOOR = 3; // powers, as ratios
const BELOW_PEAK = 10 ** -3.5;
const LEAST_CONTRAST = 5;
const CLICK_CONTRAST = 100;
const MINOR_SHARE = 0.15;
const LOUD_POWER = (0.01 * FULL_SCALE) ** 2;

const total = (values) => values.reduce((sum, value) => sum + value, 0);

/** `heard` is false for a take with only a quiet room in it. */
export function cutClip(take, clipSamples, rateHz) {
  const frameSamples = Math.round(FRAME_S * rateHz);
  const power = soundPower(framePower(take, frameSamples, Math.ceil((HUM_SPAN_S * rateHz) / 2)));
  const windowFrames = Math.floor(clipSamples / frameSamples);
  const [first, end] = extent(power);
  const middle = end - first <= windowFrames ? (first + end) / 2 : loudest(power, windowFrames);
  const wanted = Math.round(middle * frameSamples - clipSamples / 2);
  const start = Math.max(0, Math.min(wanted, take.length - clipSamples));
  const heard = standsOut(power) || Math.max(...power) > LOUD_POWER;
  return { clip: take.slice(start, start + clipSamples), heard };
}

function framePower(take, frameSamples, reach) {
  const sampleAt = (at) => take[Math.max(0, Math.min(at, take.length - 1))];
  const power = new Array(Math.floor(take.length / frameSamples)).fill(0);
  let around = 0;
  for (let at = -reach - 1; at < reach; at++) around += sampleAt(at);
  for (let at = 0; at < power.length * frameSamples; at++) {
    around += sampleAt(at + reach) - sampleAt(at - reach - 1);
    const high = take[at] - around / (2 * reach + 1);
    power[Math.floor(at / frameSamples)] += high ** 2 / frameSamples;
  }
  return power;
}

/** Clicks count only where there is nothing else, as with a snap or a knock. */
function soundPower(raw) {
  const padding = new Array(CLICK_FRAMES).fill(0);
  const padded = [...padding, ...raw, ...padding];
  const smooth = raw.map((_, at) => ascending(padded.slice(at, at + 2 * CLICK_FRAMES + 1))[CLICK_FRAMES]);
  const onlyClicks = !standsOut(smooth) && Math.max(...raw) > CLICK_CONTRAST * floorOf(raw);
  return onlyClicks ? raw : smooth;
}

function extent(power) {
  const aboveRoom = standsOut(power) ? ABOVE_FLOOR * floorOf(power) : 0;
  const least = Math.max(aboveRoom, Math.max(...power) * BELOW_PEAK);
  const bursts = [];
  power.forEach((value, at) => {
    if (value <= least) return;
    if (!(at - bursts.at(-1)?.last <= PAUSE_FRAMES)) bursts.push({ first: at, weight: 0 });
    bursts.at(-1).last = at;
    bursts.at(-1).weight += Math.sqrt(value);
  });
  const main = Math.max(...bursts.map(({ weight }) => weight));
  const kept = bursts.filter(({ weight }) => weight >= MINOR_SHARE * main);
  return kept.length ? [kept[0].first, kept.at(-1).last + 1] : [0, power.length];
}

/** The median, by energy, of the stretch of that many frames that has the most. */
function loudest(power, frames) {
  const energies = power.slice(frames - 1).map((_, at) => total(power.slice(at, at + frames)));
  const most = Math.max(...energies);
  let at = energies.indexOf(most);
  for (let passed = 0; passed < most / 2; at++) passed += power[at];
  return at;
}

function ascending(values) {
  return Float64Array.from(values).sort();
}

/** Digital silence says nothing about the room, and counts as the least that 16 bits can hold. */
function floorOf(power) {
  const audible = ascending(power.filter((value) => value > 0));
  return audible[Math.floor(audible.length / 10)] ?? 1;
}

function standsOut(power) {
  return Math.max(...power) >= LEAST_CONTRAST * floorOf(power);
}

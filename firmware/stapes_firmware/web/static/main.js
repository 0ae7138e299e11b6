// What the buttons do. One of them at a time has the microphone.

import { capture } from "./microphone.js";
import { Model } from "./model.js";
import { cutClip } from "./take.js";
import {
  byId,
  clearResults,
  examplesInWords,
  showClip,
  showEvent,
  showLevel,
  showProblem,
  showTeaching,
  showVerdict,
  showWords,
} from "./view.js";
import { Words } from "./words.js";

const TIME_TO_REACT_MS = 1500;

const described = JSON.parse(byId("described").textContent);
const inWords = (score) => (described.encoder ? score.toFixed(3) : `${Math.round(100 * score)}%`);
let model;
let words;
let running = null;

/** A press while the button's own work runs stops it. Another button's takes over. */
async function toggle(button, work) {
  const earlier = running;
  earlier?.stop.abort();
  if (earlier?.button === button) return;
  const stop = new AbortController();
  const run = async () => {
    await earlier?.done;
    const label = button.textContent;
    button.textContent = "Stop";
    await reporting(() => work(stop.signal));
    button.textContent = label;
    showLevel([]);
    if (running.stop === stop) running = null;
  };
  running = { button, stop, done: run() };
}

async function reporting(work) {
  showProblem(null);
  try {
    await work();
  } catch (error) {
    showProblem(error.message);
  }
}

async function hearing(signal, show, rateHz, prompt, onPcm) {
  let started = false;
  show("Wait…", "The microphone is starting.");
  try {
    await capture({
      rateHz,
      signal,
      worklet: described.worklet,
      onProcessed: () => showProblem("This browser filters the sound, so the chip may do better or worse."),
      onPcm(pcm) {
        if (!started) show(...prompt);
        started = true;
        showLevel(pcm);
        return onPcm(pcm);
      },
    });
  } finally {
    show("Ready", "The microphone is off.");
  }
}

/** Null if it was stopped. kapre's front end takes any window as a fixed number of samples. */
async function recordClip(signal, show) {
  const { clipSamples, windowMs } = described;
  const rateHz = (1000 * clipSamples) / windowMs;
  const take = new Int16Array(Math.round(((windowMs + TIME_TO_REACT_MS) * rateHz) / 1000));
  const prompt = ["Speak now", `Recording for ${(take.length / rateHz).toFixed(1)} s.`];
  let filled = 0;
  await hearing(signal, show, rateHz, prompt, (pcm) => {
    take.set(pcm.subarray(0, take.length - filled), filled);
    filled += pcm.length;
    return filled >= take.length;
  });
  return filled >= take.length ? cutClip(take, clipSamples, rateHz) : null;
}

function requireWords() {
  if (words && !words.list().length) throw new Error("It knows no word yet. Teach it one below.");
}

async function classify(signal) {
  requireWords();
  clearResults();
  const recorded = await recordClip(signal, showVerdict);
  if (!recorded) return;
  const outputs = model.classify(recorded.clip);
  const match = words?.match(outputs);
  const scores = (match?.scores ?? model.shares(outputs)).sort((a, b) => b.score - a.score);
  const best = inWords(scores[0].score);
  const detail = match
    ? `The best cosine is ${best}; that word needs ${inWords(match.threshold)}.`
    : `${best} of the softmax, which is not calibrated.`;
  const name = match ? (match.name ?? "None of these") : scores[0].name;
  showVerdict(name, recorded.heard ? detail : `It heard only a quiet room. ${detail}`);
  showClip(scores, outputs, inWords);
}

async function listen(signal) {
  requireWords();
  clearResults();
  model.startListening();
  const nameOf = (number) =>
    words ? words.list().find((each) => each.number === number)?.name : described.labels[number];
  const awake = navigator.wakeLock?.request("screen").catch(() => null); // a locked phone stops it
  try {
    const prompt = ["Listening", "Say one of its words."];
    await hearing(signal, showVerdict, described.listenerRateHz, prompt, (pcm) => {
      for (const { number, timeS, score } of model.hear(pcm)) {
        const name = nameOf(number);
        if (name === undefined) continue; // removed a moment ago
        showVerdict(name, `Heard at ${timeS.toFixed(1)} s. Still listening.`);
        showEvent(name, timeS, inWords(score));
      }
    });
  } finally {
    (await awake)?.release();
  }
}

async function teach(signal) {
  const name = words.settle(byId("name").value);
  const recorded = await recordClip(signal, showTeaching);
  if (!recorded) return;
  if (!recorded.heard) throw new Error("It heard only a quiet room, so it learnt nothing. Try again.");
  changingWords(() => words.add(name, model.classify(recorded.clip)));
  const { examples } = words.list().find((each) => each.name === name);
  showTeaching(name, `now has ${examplesInWords(examples)}.`);
}

function changingWords(change) {
  try {
    change();
  } finally {
    showWords(words.list(), (name) => ifConfirmed(`Remove “${name}”?`, () => words.remove(name)));
  }
}

function ifConfirmed(question, change) {
  if (!confirm(question)) return;
  reporting(() => changingWords(change));
  byId("name").focus(); // the button that had it may be gone
}

function offerTeaching() {
  const open = () => changingWords(() => words.open());
  byId("teach").onsubmit = (event) => {
    event.preventDefault();
    toggle(byId("example"), teach);
  };
  byId("reset").onclick = () => ifConfirmed("Go back to the words that it came with?", () => words.reset());
  window.onstorage = ({ key }) => (key === null || key === words.key) && reporting(open);
  open();
}

reporting(async () => {
  model = await Model.load(described).catch((error) => {
    throw new Error(`This browser can't run the model: ${error.message}`);
  });
  for (const [id, work] of [["listen", listen], ["record", classify]]) {
    byId(id)?.addEventListener("click", () => toggle(byId(id), work));
  }
  for (const button of document.querySelectorAll("button")) button.disabled = false;
  if (described.encoder) {
    words = new Words(model);
    offerTeaching();
  }
});

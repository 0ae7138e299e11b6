// Buttons that play a stored clip, one at a time.

import { addressOf, isAvailable } from "stapes/api.js";
import { h } from "stapes/dom.js";
import { announce } from "stapes/widgets.js";

const audio = new Audio();
let playing = null;

function stop() {
  audio.pause();
  playing?.setAttribute("aria-pressed", "false");
  playing = null;
}
audio.addEventListener("ended", stop);
addEventListener("hashchange", stop);

/** Null in a report that does not hold the clip. */
export function playButton(datasetId, part, clip) {
  const path = `dashboard/datasets/${datasetId}/clips/${part}/${clip.row}`;
  if (!isAvailable(path)) return null;
  function onclick() {
    const wasPlaying = playing === button;
    stop();
    if (wasPlaying) return;
    playing = button;
    button.setAttribute("aria-pressed", "true");
    audio.src = addressOf(path);
    audio.play().catch((error) => {
      if (error.name === "AbortError") return; // another was pressed first
      stop();
      announce(new Error(`${clip.path} can't be played.`));
    });
  }
  const button = h("button.play", {
    type: "button",
    title: clip.path,
    "aria-label": `Play ${clip.path}`,
    "aria-pressed": "false",
    onclick,
  });
  return button;
}

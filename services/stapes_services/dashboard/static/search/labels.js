// Where the picks' names go in the Pareto plot.

import { FIGURES } from "stapes/figures.js";

const [LETTER_PX, MARGIN_PX, LINE_PX] = [7, 16, 19];
const RISES = [1, -1, 1.8, -1.8]; // in lines, towards the better end of the upright axis

/** How far along an axis of `lengthPx` a candidate lies among `rows`. Costs are on log scales. */
function along(rows, key, lengthPx) {
  const place = (row) => (FIGURES[key].better < 0 ? Math.log(row[key]) : row[key]);
  const [low, high] = [Math.min, Math.max].map((end) =>
    rows.reduce((found, row) => end(found, place(row)), place(rows[0])),
  );
  return (row) => (high > low ? (place(row) - low) / (high - low) : 0.5) * lengthPx;
}

const overlap = (a, b) =>
  Math.abs(a.x - b.x) < (a.width + b.width) / 2 && Math.abs(a.y - b.y) < 0.75 * LINE_PX;

/** Beyond the front, where few points lie, unless another pick or its name is there. */
export function labelOffsets(picks, rows, { x, y, widthPx, heightPx }) {
  const [across, up] = [along(rows, x, widthPx), along(rows, y, heightPx)];
  const markers = picks.map((row) => ({ x: across(row), y: up(row), width: LINE_PX }));
  const labels = [];
  markers.forEach((marker, i) => {
    const width = LETTER_PX * picks[i].picks.join(", ").length;
    const inset = width / 2 - MARGIN_PX; // so that the edge cuts none off
    const middle = Math.max(Math.min(marker.x, widthPx - inset), inset);
    const places = RISES.map((rise) => ({
      x: middle,
      y: marker.y + rise * FIGURES[y].better * LINE_PX,
      width,
    }));
    const isFree = (place) => ![...markers, ...labels].some((each) => overlap(each, place));
    labels.push(places.find(isFree) ?? places[0]);
  });
  return {
    x_offset: labels.map((label, i) => label.x - markers[i].x),
    y_offset: labels.map((label, i) => markers[i].y - label.y),
  };
}

// Keeps a page up to date, without asking a busy controller for more than it can give.

import { report, request } from "stapes/api.js";

const LEAST_PAUSE_MS = 1000;
const REST_PER_WORK = 5; // the pause grows with what a refresh takes
const QUIET_REFRESH_MS = 10_000; // some things change with no event, such as what is waited for

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Calls `refresh` after each `wait`, while the tab is in sight, until `signal` aborts.
 * `notice` is told of a failure, and with null of its end.
 */
export async function keepFresh({ signal, notice, refresh, wait }) {
  let pauseMs = LEAST_PAUSE_MS;
  while (!report) {
    await sleep(pauseMs);
    if (signal.aborted) return;
    if (document.hidden) continue;
    await wait?.();
    const startedAt = performance.now();
    try {
      await refresh();
      notice(null);
    } catch (error) {
      if (!signal.aborted) notice(error);
    }
    pauseMs = Math.max(LEAST_PAUSE_MS, REST_PER_WORK * (performance.now() - startedAt));
  }
}

/**
 * Resolves at the search's first server-sent event after `lastEventId`, or after a quiet while.
 * `EventSource` can't name where to start, so it would be sent a long search's whole past.
 */
export async function nextEvent(searchId, lastEventId, signal) {
  const done = new AbortController();
  const timer = setTimeout(() => done.abort(), QUIET_REFRESH_MS);
  try {
    const response = await request(`searches/${searchId}/events`, {
      headers: { Accept: "text/event-stream", "Last-Event-ID": lastEventId },
      signal: AbortSignal.any([signal, done.signal]),
    });
    if (response.status === 204) return await sleep(QUIET_REFRESH_MS); // it may yet be resumed
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let text = ""; !/^data:/m.test(text);) {
      const chunk = await reader.read();
      if (chunk.done) break;
      text += chunk.value;
    }
  } catch {
    // The refresh that follows says what is wrong.
  } finally {
    clearTimeout(timer);
    done.abort();
  }
}

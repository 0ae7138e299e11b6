// Talks to the controller or, in a report, to the answers that were written into the page.

const answers = JSON.parse(document.getElementById("answers")?.textContent ?? "null");

/** `{search, written_at}` in a report, and otherwise undefined. */
export const report = answers?.report;

const NO_ANSWER = "The controller does not answer. Is it still running?";

export class Problem extends Error {
  constructor(status, body) {
    super(body?.detail ?? (status ? `The controller answered ${status}.` : NO_ANSWER));
    this.status = status;
    this.fields = (body?.errors ?? []).filter((error) => error.field);
  }
}

export async function request(path, options = {}) {
  if (report) {
    if (path in answers) return new Response(answers[path]);
    throw new Problem(404, { detail: "This report does not hold that." });
  }
  let response;
  try {
    response = await fetch(path, options);
  } catch (error) {
    throw options.signal?.aborted ? error : new Problem(0);
  }
  if (response.ok) return response;
  throw new Problem(response.status, await response.json().catch(() => null));
}

export async function get(path, signal) {
  return answers?.[path] ?? (await request(path, { signal })).json();
}

export async function send(method, path, body, headers = {}) {
  const json = body && {
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...headers },
  };
  const response = await request(path, { method, ...json });
  return response.status === 204 ? null : response.json();
}

/** `fetch` can't tell how much it has sent. */
export function upload(path, form, onProgress) {
  return new Promise((resolve, reject) => {
    const call = new XMLHttpRequest();
    call.open("POST", path);
    call.responseType = "json";
    call.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    call.onloadend = () =>
      call.status === 201
        ? resolve(call.response)
        : reject(new Problem(call.status, call.response));
    call.send(form);
  });
}

export const isAvailable = (path) => !report || path in answers;

/** Where an element such as `audio` finds it. */
export const addressOf = (path) => answers?.[path] ?? path;

export function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(blob);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export async function download(path, name) {
  save(await (await request(path)).blob(), name);
}

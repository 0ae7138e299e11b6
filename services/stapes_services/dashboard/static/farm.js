// The workers and boards, and what holds the searches back.

import { request, send } from "stapes/api.js";
import { h, swap, userText } from "stapes/dom.js";
import { count, duration, percent, sentence, withOrigin } from "stapes/figures.js";
import { keepFresh } from "stapes/live.js";
import {
  action,
  badge,
  bar,
  candidateAddress,
  card,
  empty,
  prose,
  scroller,
  stackedTable,
} from "stapes/widgets.js";

const ROLES = {
  worker: {
    title: "Workers",
    work: "Training",
    stop: ["Drain", "drain"],
    advice: "Start one with `stapes worker --url …`.",
  },
  device: {
    title: "Boards",
    work: "Measuring",
    stop: ["Set aside", "set-aside"],
    advice: "Join one with `device-agent --port /dev/ttyACM0`, or `device-agent --emulate`.",
  },
};

function benches(member) {
  const [bench] = Object.values(member.benches);
  if (!bench) return null;
  const source = bench.real ? "measured" : "modelled";
  const engines = Object.keys(member.benches).join(", ");
  return h("div.note", withOrigin(bench.board, source), ` · ${engines}`);
}

function wear({ most_erases: most, budget_erases: budget, used_share: share }) {
  const title = `The most erased page: ${count(most)} of ${count(budget)} times`;
  return h(
    "div.wear",
    { title },
    bar(Math.min(share, 1)),
    `${percent(share)} · worst page ${count(most)}`,
  );
}

function task({ kind, search_id: search, candidate_id: candidate }) {
  if (!candidate) return `${sentence(kind)} of trial ${search}`;
  const link = h("a", { href: candidateAddress(search, candidate) }, `#${candidate} of ${search}`);
  return [sentence(kind), " ", link];
}

function row(member, refresh) {
  const stopped = ["draining", "set_aside"].includes(member.state);
  const [label, verb] = stopped ? ["Bring back", "restore"] : ROLES[member.role].stop;
  const order = () =>
    send("POST", `members/${encodeURIComponent(member.name)}/${verb}`).then(refresh);
  const none = () => h("span.faint", "–");
  return h(
    "tr",
    h("td.name", userText(member.name), member.role === "device" && benches(member)),
    h("td.wraps", badge(member.state), member.reason && h("div.note", userText(member.reason))),
    h("td", member.task ? task(member.task) : none()),
    [member.jobs_done, Math.round(member.jobs_per_hour), member.failures].map((value) =>
      h("td.number", count(value)),
    ),
    h("td.number", `${duration(member.silent_s)} ago`),
    member.role === "device" && h("td", member.wear ? wear(member.wear) : none()),
    h("td.number", action(label, order, { key: member.name, name: `${label} ${member.name}` })),
  );
}

function members(role, all, refresh) {
  const { title, advice } = ROLES[role];
  if (!all.length) return empty(`No ${title.toLowerCase()} are connected`, prose(advice));
  const figures = [">Done", ">Per hour", ">Failures", ">Heartbeat"];
  const last = role === "device" ? ["Flash wear", ">Action"] : [">Action"];
  const rows = all.map((member) => row(member, refresh));
  return stackedTable(["Name", "State", "Current job", ...figures, ...last], rows);
}

function queue(role, { queued, leased } = { queued: 0, leased: 0 }, all) {
  const busy = all.filter((member) => member.state === "busy").length;
  return h(
    "div.card.tile",
    h("h2", `${ROLES[role].work} queue`),
    h("p.large", count(queued), h("span.note", " waiting")),
    h(
      "p.note",
      `${count(leased)} in hand · ${busy} of ${all.length} ${ROLES[role].title.toLowerCase()} busy`,
    ),
  );
}

export async function showFarm(page) {
  const roles = Object.keys(ROLES);
  const tiles = h("div.farm-tiles");
  const lists = roles.map((role) => scroller(ROLES[role].title));
  async function refresh() {
    const response = await request("farm", { signal: page.signal });
    const farm = await response.json();
    const now = new Date(response.headers.get("Date")); // the browser's clock may be off
    for (const member of farm.members) member.silent_s = (now - new Date(member.last_seen)) / 1000;
    const having = (role) => farm.members.filter((member) => member.role === role);
    swap(
      tiles,
      h("div.card.tile", h("h2", "Bottleneck"), h("p.lead", prose(farm.bottleneck))),
      roles.map((role) => queue(role, farm.queues[role], having(role))),
    );
    roles.forEach((role, i) => swap(lists[i], members(role, having(role), refresh)));
  }
  await refresh();
  const cards = roles.map((role, i) => card(ROLES[role].title, {}, lists[i]));
  page.show("Farm", h("header.title", h("h1", "Farm")), tiles, cards);
  keepFresh({ ...page, refresh });
}

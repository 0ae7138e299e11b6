// Shows the page that the address names.

import { get, report, send } from "stapes/api.js";
import { showCandidate } from "stapes/candidate/page.js";
import { h, swap } from "stapes/dom.js";
import { showFarm } from "stapes/farm.js";
import { when } from "stapes/figures.js";
import { showSearch } from "stapes/search/page.js";
import { showSearches } from "stapes/searches.js";
import { showSignIn } from "stapes/sign_in.js";
import { showStart } from "stapes/start/page.js";
import { themeButton } from "stapes/theme.js";
import { action, announce, empty, prose, searchAddress } from "stapes/widgets.js";

const SECTIONS = { "": "Searches", new: "New search", farm: "Farm" };
const ROUTES = [
  [/^searches\/(\w+)$/, showSearch],
  [/^searches\/(\w+)\/candidates\/(\d+)$/, showCandidate],
  ...(report
    ? [[/^$/, (page) => showSearch(page, report.search)]]
    : [
        [/^$/, showSearches],
        [/^new$/, showStart],
        [/^farm$/, showFarm],
      ]),
];

const main = document.getElementById("page");
const [links, account] = [h("nav", { "aria-label": "Sections" }), h("span")];
const scrolls = new Map();
let current = null;

function showBar() {
  const skip = h("button.skip", { onclick: () => main.focus() }, "Skip to the content");
  const icon = h("img", { src: document.querySelector("link[rel=icon]").href, alt: "" });
  const brand = h("a.brand", { href: "#/", "aria-label": "Stapes" }, icon, h("span", "Stapes"));
  const about = report && h("p.note", `Report of ${when(report.written_at)}`);
  swap(
    document.getElementById("bar"),
    h("div", skip, brand, about || links, account, themeButton()),
  );
}

async function showAccount() {
  const caller = await get("session").catch(() => null);
  const signOut = () => send("DELETE", "session").then(() => location.reload());
  const hasToken = caller && caller.name !== "this machine";
  swap(account, hasToken && action("Sign out", signOut, { kind: ".quiet" }));
}

function showProblem(page, error) {
  page.leave(); // or it would go on asking, and take the focus at each answer
  if (error.status === 401) return showSignIn(page, () => visit().then(showAccount));
  const back = h("a", { href: report ? searchAddress(report.search) : "#/" }, "Go to the start");
  const again = !report && error.status !== 404 && action("Try again", visit);
  const title = error.status === 404 ? "Nothing is here" : "This page can't be shown";
  page.show(title, h("div.card", empty(title, prose(error.message)), h("p.centred", again, back)));
  if (error.status === undefined) throw error; // a fault of this page, for the console
}

async function visit() {
  const first = !current;
  if (current) scrolls.set(current.path, scrollY);
  current?.leave();
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const leaving = new AbortController();
  const stale = h("p.callout.bad", { role: "status", hidden: true });
  const page = (current = {
    path,
    query: new URLSearchParams(query),
    signal: leaving.signal,
    leave: () => leaving.abort(),
    show(title, ...content) {
      if (current !== page) return;
      document.title = `${title} · Stapes`;
      main.replaceChildren(h("div.stack", stale, content));
      if (!first) main.focus({ preventScroll: true });
    },
    /** A failed refresh leaves the last good page in place. */
    notice(error) {
      if ([401, 404].includes(error?.status)) return showProblem(page, error);
      stale.hidden = !error;
      swap(stale, error && `${error.message} This is how things last stood; trying again.`);
    },
  });
  const section = path in SECTIONS ? path : "";
  const link = ([to, name]) =>
    h("a", { href: `#/${to}`, "aria-current": to === section && "page" }, name);
  swap(links, Object.entries(SECTIONS).map(link));
  announce(null);
  main.setAttribute("aria-busy", "true");
  try {
    const [pattern, show] = ROUTES.find(([each]) => each.test(path)) ?? [];
    if (show) await show(page, ...path.match(pattern).slice(1));
    else showProblem(page, { status: 404, message: "No page has this address." });
  } catch (error) {
    if (!leaving.signal.aborted) showProblem(page, error);
  }
  if (current !== page) return;
  if (!first) scrollTo(0, scrolls.get(path) ?? 0);
  main.setAttribute("aria-busy", "false");
}

history.scrollRestoration = "manual";
showBar();
addEventListener("hashchange", visit);
visit().then(() => report || main.querySelector(".sign-in") || showAccount());

// Searches and filters the report's cases. The filters and the linked case live in the address, after "#".
"use strict";

const PAGE_SIZE = 50;
const FACETS = ["outcome", "check", "tag", "target", "cell"];
const ENTITIES = Object.entries({ "&lt;": "<", "&gt;": ">", "&#34;": '"', "&#39;": "'", "&amp;": "&" });
const byId = (id) => document.getElementById(id);

let cases = [];
let filters = new URLSearchParams();
let limit = PAGE_SIZE;
let openedForPrint = [];

// Returns the text in which a case is searched, without building its body.
function searchText(one) {
  if (one.text === undefined) {
    const blocks = one.source.textContent.match(/<pre>.*?<\/pre>/gs) ?? [];
    let body = blocks.join(" ").replace(/<[^>]*>/g, "");
    for (const [entity, character] of ENTITIES) body = body.replaceAll(entity, character);
    one.text = [...one.facets.case, ...one.facets.tag, body].join(" ");
  }
  return one.text;
}

// Prepares the search a few cases at a time, so that the page still answers meanwhile.
function prepareSearch(start) {
  cases.slice(start, start + 200).forEach(searchText);
  if (start < cases.length) setTimeout(prepareSearch, 0, start + 200);
}

function matchingCases() {
  const chosen = FACETS.filter((name) => filters.get(name)).map((name) => [name, filters.get(name)]);
  const words = (filters.get("q") ?? "").split(/\s+/).filter(Boolean);
  const patterns = words.map((word) => new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i"));
  return cases.filter(
    (one) =>
      chosen.every(([name, value]) => one.facets[name].includes(value)) &&
      patterns.every((pattern) => pattern.test(searchText(one))),
  );
}

// Builds a case's body from its <noscript>, which holds the same escaped HTML that a reader without scripts sees.
function buildBody(row) {
  if (row.querySelector(".body")) return;
  row.insertAdjacentHTML("beforeend", row.querySelector("noscript").textContent);
  row.querySelector(".body").removeAttribute("id");
  if (openedForPrint.length) return; // On paper, shared messages and images stand once, at the end.
  for (const link of row.querySelectorAll("a.shared")) {
    link.parentElement.replaceWith(byId(link.hash.slice(1)).firstElementChild.cloneNode(true));
  }
}

function showCases() {
  const matching = matchingCases();
  const listed = new Set(matching.slice(0, limit));
  const linked = matching.find((one) => one.facets.case[0] === filters.get("case"));
  if (linked) listed.add(linked);
  byId("list").replaceChildren(); // The other cases stay out of the page, which is much faster than hiding them.
  for (const one of listed) byId("list").append(one.row);
  byId("list").classList.toggle("filled", listed.size > 0);
  byId("more").hidden = listed.size === matching.length;
  byId("more").textContent = `Show more (${(matching.length - listed.size).toLocaleString("en")} left)`;
  describeFilters(matching.length);
  return linked;
}

function describeFilters(found) {
  const parts = FACETS.filter((name) => filters.get(name)).map((name) =>
    name === "cell" ? filters.get(name) : `${name}: ${filters.get(name)}`,
  );
  if (filters.get("q")) parts.push(`search: ${filters.get("q")}`);
  const all = `${cases.length.toLocaleString("en")} ${cases.length === 1 ? "case" : "cases"}`;
  byId("found").textContent = parts.length ? [`${found.toLocaleString("en")} of ${all}`, ...parts].join(" · ") : all;
  byId("clear").hidden = !parts.length;
  for (const link of document.querySelectorAll("a[data-filter]")) {
    const own = [...new URLSearchParams(link.hash.slice(1))];
    link.setAttribute("aria-current", own.every(([name, value]) => filters.get(name) === value));
  }
}

function readAddress() {
  const address = location.hash.slice(1);
  if (address && !address.includes("=")) return; // This is a link to a section.
  filters = new URLSearchParams(address);
  limit = PAGE_SIZE;
  for (const field of byId("filters").elements) field.value = filters.get(field.name) ?? "";
  const linked = showCases();
  if (linked) {
    buildBody(linked.row);
    linked.row.open = true;
    linked.row.scrollIntoView();
  } else if (address) {
    byId("cases").scrollIntoView();
  }
}

function setFilter(name, value) {
  filters.delete("case");
  if (value) filters.set(name, value);
  else filters.delete(name);
  limit = PAGE_SIZE;
  showCases();
  history.replaceState(null, "", `#${filters}`);
}

function clearFilters() {
  history.pushState(null, "", "#");
  readAddress();
}

// Paper gets every case that matches the filters, opened.
function beforePrint() {
  const limitOnScreen = limit;
  limit = Infinity;
  showCases();
  limit = limitOnScreen;
  openedForPrint = [...document.querySelectorAll(".fold:not([open]), .case:not([open])")];
  for (const row of openedForPrint) {
    if (row.matches(".case")) buildBody(row);
    row.open = true;
  }
}

function afterPrint() {
  for (const row of openedForPrint) {
    row.open = false;
    row.querySelector(".body")?.remove();
  }
  openedForPrint = [];
  showCases();
}

function start() {
  cases = [...byId("list").children].map((row) => ({
    row,
    facets: JSON.parse(row.dataset.facets),
    source: row.querySelector("noscript"),
  }));
  byId("list").addEventListener("toggle", ({ target }) => target.open && target.matches(".case") && buildBody(target), true);
  byId("filters").addEventListener("input", (event) => setFilter(event.target.name, event.target.value));
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
  byId("clear").addEventListener("click", clearFilters);
  byId("more").addEventListener("click", () => {
    limit += 4 * PAGE_SIZE;
    showCases();
  });
  addEventListener("hashchange", readAddress);
  addEventListener("beforeprint", beforePrint);
  addEventListener("afterprint", afterPrint);
  showCases();
  readAddress();
  requestAnimationFrame(() => setTimeout(prepareSearch, 0, 0));
}

document.documentElement.classList.add("scripted");
document.addEventListener("DOMContentLoaded", start);

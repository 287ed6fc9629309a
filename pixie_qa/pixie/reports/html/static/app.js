// What is shown lives in the address, after the #, so that any view can be linked to and Back works.

const ENTRY_KEYS = { in: null, entry: null, trial: null, base_trial: null };
let view = new URLSearchParams(location.hash.slice(1));
let page, table, openRow;

/** Change some keys of the view. A null or empty value removes its key. */
function navigate(changes, { isStep = false } = {}) {
  for (const [key, value] of Object.entries(changes)) {
    if (value) view.set(key, value);
    else view.delete(key);
  }
  const drawn = draw();
  try {
    history[isStep ? "pushState" : "replaceState"](null, "", `#${view}`);
  } catch {
    // A sandboxed frame, as in a CI system's viewer, has no address to keep.
  }
  return drawn;
}

function openEntry(row) {
  navigate({ ...ENTRY_KEYS, in: row.dataset, entry: row.id }, { isStep: !openRow });
}

function closeEntry() {
  const pageNumber = table.shownFrom / PAGE_SIZE + 1;
  navigate({ ...ENTRY_KEYS, page: pageNumber > 1 && pageNumber });
}

function linkedRow() {
  // An address cannot hold a lone surrogate. One made here has U+FFFD in its place, and one made in Python has "?".
  const isNamed = (text, key) => ["\ufffd", "?"].some((sign) => text.replace(/\p{Cs}/gu, sign) === view.get(key));
  if (!view.has("entry")) return undefined;
  return index.rows.find((row) => isNamed(row.id, "entry") && (!view.has("in") || isNamed(row.dataset, "in")));
}

async function draw() {
  await table.select();
  const before = openRow;
  openRow = linkedRow();
  table.draw(openRow);
  if (openRow) return drawEntry(openRow, openRow !== before);
  if (view.has("entry")) $("shown").textContent = `This report has no entry ${printable(view.get("entry"))}.`;
  $("detail").close();
  if (before) table.focus(before);
}

async function drawEntry(row, isNew) {
  const content = await page.detail(row);
  if (row !== openRow) return;
  const focused = document.activeElement.id;
  const at = table.rows.indexOf(row);
  const facts = [page.badges(row), index.hasDatasets && el("span", row.dataset), el("code", row.id), page.facts(row)];
  $("detail-head").replaceChildren(el("h2", { id: "detail-title" }, row.title || row.id), el("p.facts", facts));
  $("detail-body").replaceChildren(el("div.stack", content));
  $("position").textContent = at < 0 ? "" : `${number(at + 1)} of ${number(table.rows.length)}`;
  $("previous").disabled = at <= 0;
  $("next").disabled = at === table.rows.length - 1;
  if (!$("detail").open) $("detail").showModal();
  else (focused && !$(focused)?.disabled && $(focused) ? $(focused) : $("detail-body")).focus();
  if (isNew) $("detail-body").scrollTop = 0;
}

function step(by) {
  if (openRow) {
    const row = table.rows[table.rows.indexOf(openRow) + by];
    return row && openEntry(row);
  }
  const links = [...$("entries").querySelectorAll("a")];
  const at = links.indexOf(document.activeElement);
  links[at < 0 ? 0 : at + by]?.focus();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  else if (event.key === "/" && !openRow) $("search").focus();
  else return;
  event.preventDefault();
}

async function onAddress() {
  const shownBefore = view.get("show");
  view = new URLSearchParams(location.hash.slice(1));
  await draw();
  if (!openRow && view.has("show") && view.get("show") !== shownBefore) step(1); // a link above chose a filter
}

function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  const other = () => ((dataset.theme ? dataset.theme === "dark" : system.matches) ? "light" : "dark");
  const relabel = () => { $("theme").textContent = `${label(other())} theme`; };
  $("theme").addEventListener("click", () => { dataset.theme = other(); relabel(); });
  system.addEventListener("change", relabel);
  relabel();
}

/** `chosen` is what the table needs, with `badges(row)`, `facts(row)` and `detail(row)` for the entry's panel. */
function start(chosen) {
  page = chosen;
  index.hasDatasets = index.rows.some((row) => row.dataset !== index.rows[0].dataset);
  table = new Table(page);
  setUpTheme();
  for (const time of document.querySelectorAll("time")) {
    time.title = time.textContent;
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  }
  $("skip").addEventListener("click", () => step(1));
  $("previous").addEventListener("click", () => step(-1));
  $("next").addEventListener("click", () => step(1));
  $("close").addEventListener("click", closeEntry);
  $("detail").addEventListener("cancel", closeEntry);
  $("detail").addEventListener("mousedown", (event) => event.target === $("detail") && closeEntry());
  addEventListener("keydown", onKey);
  addEventListener("hashchange", onAddress);
  draw();
}

// The entry table: its filters, its order and its pages.

const PAGE_SIZE = 100;
const MOST_CHIPS = 6;

function entryLink(row) {
  const href = `#${new URLSearchParams({ in: row.dataset, entry: row.id })}`;
  const about = [index.hasDatasets && row.dataset, row.title && row.id, ...(row.tags ?? []).map((tag) => `#${tag}`)];
  return [el("a", { href }, row.title || row.id), el("small", about.filter(Boolean).join(" · "))];
}

/** The cells of the chosen evaluator, or else of all. */
function chosenScores(cells) {
  return view.has("evaluator") ? cells.filter(([name]) => name === view.get("evaluator")) : cells;
}

function lowestScore(cells) {
  const scores = chosenScores(cells).map((cell) => cell[3]).filter((score) => score !== null);
  return scores.length ? Math.min(...scores) : null;
}

function chips(allCells) {
  const order = [...WORST_FIRST, "neutral"];
  const cells = chosenScores(allCells).toSorted((a, b) => order.indexOf(a[1]) - order.indexOf(b[1]));
  const shown = cells.slice(0, MOST_CHIPS).map(([name, status, text]) =>
    el(`span.chip.${status}`, name, " ", el("b", !["passed", "neutral"].includes(status) && `${MARKS[status]} `, text)));
  return el("div.chips", shown, cells.length > MOST_CHIPS && el("small", `and ${cells.length - MOST_CHIPS} more`));
}

/**
 * `page.columns` are {key, title, cell(row), sortBy(row)}, and the first orders the table to begin with.
 * `page.filters` are {key, title, test(row)}.
 */
class Table {
  #page;
  #choices;
  #searchTexts;
  rows = [];
  shownFrom = 0;

  constructor(page) {
    this.#page = page;
    this.#choices = [
      { key: "dataset", all: "All datasets", of: (row) => [row.dataset] },
      { key: "evaluator", all: "All evaluators", of: page.evaluatorsOf },
      { key: "tag", all: "All tags", of: (row) => row.tags ?? [] },
    ];
    this.#addFilters();
    this.#addChoices();
    const headings = page.columns.map(({ key, title }) => {
      const click = () => navigate({ sort: this.#sort === key ? `-${key}` : key, page: null });
      return el(`th.${key.split("_")[0]}`, { scope: "col" }, el("button", { type: "button", click }, title));
    });
    $("entries").tHead.append(el("tr", headings));
    $("search").addEventListener("focus", () => this.#texts());
    $("search").addEventListener("input", (event) => navigate({ q: event.target.value, page: null }));
    $("earlier").addEventListener("click", () => this.#turn(-1));
    $("later").addEventListener("click", () => this.#turn(1));
  }

  get #sort() {
    return view.get("sort") ?? this.#page.columns[0].key;
  }

  #texts() {
    return (this.#searchTexts ??= searchTexts(index.rows, this.#page.addressesOf));
  }

  async #turn(step) {
    await navigate({ page: this.shownFrom / PAGE_SIZE + 1 + step });
    $("entries").querySelector("a").focus();
  }

  #addFilters() {
    for (const { key, title, test } of [{ key: "", title: "All", test: () => true }, ...this.#page.filters]) {
      const count = index.rows.filter(test).length;
      const attributes = { type: "button", value: key, click: () => navigate({ show: key, page: null }) };
      if (count) $("filters").append(el("button", attributes, title, " ", el("small", number(count))));
    }
  }

  #addChoices() {
    for (const { key, all, of } of this.#choices) {
      const values = [...new Set(index.rows.flatMap(of))].sort();
      if (values.length < (key === "tag" ? 1 : 2)) continue;
      const change = (event) => navigate({ [key]: event.target.value, page: null });
      const options = [el("option", { value: "" }, all), values.map((value) => el("option", { value }, value))];
      $("search").before(el("select", { name: key, "aria-label": label(key), change }, options));
    }
  }

  /** Find the rows that the view asks for, in its order. */
  async select() {
    const words = () => (view.get("q") ?? "").toLowerCase().match(/"[^"]+"|[^\s"]+/g) ?? [];
    if (words().length) $("shown").textContent = "Searching…";
    const texts = words().length ? await this.#texts() : [];
    const wanted = words().map((word) => word.replaceAll('"', "")); // as it is now: more may have been typed
    const tests = this.#choices
      .filter(({ key }) => view.has(key))
      .map(({ key, of }) => (row) => of(row).includes(view.get(key)));
    tests.push(this.#page.filters.find(({ key }) => key === view.get("show"))?.test ?? (() => true));
    const rows = index.rows.filter((row, at) => tests.every((test) => test(row)) && wanted.every((word) => texts[at].includes(word)));
    this.rows = this.#sorted(rows);
  }

  /** Rows without a value go last in either direction: an error is not a low score, nor an unknown cost a small one. */
  #sorted(rows) {
    const { columns } = this.#page;
    const { sortBy } = columns.find(({ key }) => key === this.#sort.replace("-", "")) ?? columns[0];
    const sign = this.#sort.startsWith("-") ? -1 : 1;
    const byText = new Intl.Collator("en", { numeric: true }).compare;
    const compare = ([a], [b]) => {
      if (a == null || b == null) return (a == null) - (b == null);
      return sign * (typeof a === "string" ? byText(a, b) : a - b);
    };
    return rows.map((row) => [sortBy(row), row]).sort(compare).map(([, row]) => row);
  }

  /** Draw the page that has this row, or else the one that the view asks for. */
  draw(current) {
    const { rows } = this;
    const asked = rows.includes(current) ? rows.indexOf(current) / PAGE_SIZE : view.get("page") - 1 || 0;
    this.shownFrom = PAGE_SIZE * Math.max(0, Math.floor(Math.min(asked, (rows.length - 1) / PAGE_SIZE)));
    const shown = rows.slice(this.shownFrom, this.shownFrom + PAGE_SIZE);
    $("entries").tBodies[0].replaceChildren(...shown.map((row) => this.#row(row)));
    const range = rows.length > PAGE_SIZE ? `${number(this.shownFrom + 1)}–${number(this.shownFrom + shown.length)} of ` : "";
    const among = rows.length < index.rows.length ? `, out of ${number(index.rows.length)}` : "";
    $("shown").textContent = rows.length || !among ? range + counted(rows.length, "entry", "entries") + among : "No entry matches.";
    $("earlier").hidden = $("later").hidden = rows.length <= PAGE_SIZE;
    $("earlier").disabled = this.shownFrom === 0;
    $("later").disabled = this.shownFrom + PAGE_SIZE >= rows.length;
    this.#drawControls();
  }

  focus(row) {
    $("entries").querySelectorAll("a")[this.rows.indexOf(row) - this.shownFrom]?.focus();
  }

  #drawControls() {
    for (const button of $("filters").children) button.ariaPressed = button.value === (view.get("show") ?? "");
    for (const select of $("choices").querySelectorAll("select")) select.value = view.get(select.name) ?? "";
    if ($("search").value !== (view.get("q") ?? "")) $("search").value = view.get("q") ?? "";
    this.#page.columns.forEach(({ key }, at) => {
      const direction = { [key]: "ascending", [`-${key}`]: "descending" }[this.#sort];
      $("entries").tHead.rows[0].cells[at].ariaSort = direction ?? null;
    });
  }

  #row(row) {
    const click = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return; // the link opens in a new tab
      event.preventDefault();
      if (event.target.closest("a") || getSelection().isCollapsed) openEntry(row);
    };
    const cells = this.#page.columns.map(({ key, title, cell }) => el(`td.${key.split("_")[0]}`, { "data-label": title }, cell(row)));
    return el("tr", { click }, cells);
  }
}

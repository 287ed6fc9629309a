// Two runs side by side. A row has `base` and `new`; one from a baseline file has no address, and so no outputs.

const SIDES = ["base", "new"];
const TRIAL_KEYS = { base: "base_trial", new: "trial" };
const KINDS = Object.keys(index.kinds);
const sidesOf = (row) => SIDES.map((name) => row[name]).filter(Boolean);
const kindBadge = (row) => badge(row.kind, index.kinds[row.kind]);

function sideCell(side) {
  return side ? [badge(side.status), " ", el("small", side.trials), chips(side.scores)] : el("small", "not in this run");
}

/** Both runs' content under their names. Left out when neither has any. */
function inColumns(contents) {
  const hasAny = (content) => [content].flat(Infinity).some(Boolean);
  const columns = SIDES.map((name, at) => el("div.stack.close", el("h3.run-name", label(name)), el("div.stack", contents[at])));
  return contents.some(hasAny) && el("div.beside.runs", columns);
}

function verdictColumn(name, side, trials, trial) {
  if (!side) return el("p.aside", "The entry is not in this run.");
  if (!trial) return [el("div", sideCell(side)), el("p.aside", "A baseline file has scores, but no reasoning or outputs.")];
  return [
    el("p.facts", badge(side.status), [side.trials, duration(side.ms), side.costText].map((fact) => fact && el("span", fact))),
    trialPicker(trials, trial, TRIAL_KEYS[name]),
    trialNotice(trial, index.testIds[name]),
    evaluationsSection(trial),
  ];
}

/** A value that both runs should share: once if they do, and else with the difference marked. */
function sharedSection(title, values, isCut, show = valueBox) {
  const [base, now] = values.map((value) => JSON.stringify(value, sortedKeys));
  if (base === now) return base !== undefined && section(title, show(values[0]));
  return section([title, " ", el("small", "changed between the runs")], sideBySide(["Base", "New"], values, { isCut }));
}

function bothRuns(trials) {
  const isCut = trials.some((trial) => trial.cut);
  const outputs = trials.map((trial) => scoredOutput(trial));
  const inputs = trials.map((trial) => trial.inputs.map(({ name, value }) => ({ name, value })));
  return [
    outputs.some((output) => output !== undefined) && section("Output", sideBySide(["Base", "New"], outputs, { isCut })),
    sharedSection("Expected", trials.map((trial) => trial.config.expectation), isCut),
    sharedSection("Inputs", inputs, isCut, (rows) => pairs(rows.map((row) => [row.name, valueBox(row.value)]))),
    inColumns(trials.map(evidenceSections)),
  ];
}

$("detail").classList.add("wide");
start({
  columns: [
    { key: "change", title: "Change", cell: kindBadge, sortBy: (row) => KINDS.indexOf(row.kind) },
    { key: "entry", title: "Entry", cell: entryLink, sortBy: (row) => row.title || row.id },
    ...SIDES.map((name) => ({
      key: `side_${name}`, title: label(name),
      cell: (row) => sideCell(row[name]), sortBy: (row) => row[name] && lowestScore(row[name].scores),
    })),
  ],
  filters: KINDS.map((key) => ({ key, title: index.kinds[key], test: (row) => row.kind === key })),
  evaluatorsOf: (row) => sidesOf(row).flatMap((side) => side.scores.map(([name]) => name)).filter(Boolean),
  addressesOf: (row) => sidesOf(row).map((side) => side.at).filter(Boolean),
  badges: kindBadge,
  facts: () => [],

  async detail(row) {
    const all = await Promise.all(SIDES.map((name) => (row[name]?.at ? loadTrials(row[name].at) : [])));
    const chosen = SIDES.map((name, at) => chosenTrial(all[at], row[name]?.status, TRIAL_KEYS[name]));
    const only = chosen.find(Boolean);
    return [
      inColumns(SIDES.map((name, at) => verdictColumn(name, row[name], all[at], chosen[at]))),
      chosen.every(Boolean) ? bothRuns(chosen) : only && [outputSections(only), namedValues("Inputs", only.inputs), evidenceSections(only)],
    ];
  },
});

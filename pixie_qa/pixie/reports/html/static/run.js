// The report of one run.

const trialsText = (row) => row.trials && `${row.trials.filter((one) => one === "passed").length} of ${row.trials.length} trials passed`;
const hasCosts = index.rows.some((row) => row.costText);

start({
  columns: [
    {
      key: "status", title: "Status", sortBy: (row) => WORST_FIRST.indexOf(row.status),
      cell: (row) => [badge(row.status), row.trials && el("small", trialsText(row))],
    },
    { key: "entry", title: "Entry", cell: entryLink, sortBy: (row) => row.title || row.id },
    { key: "scores", title: "Scores", cell: (row) => chips(row.scores), sortBy: (row) => lowestScore(row.scores) },
    { key: "ms", title: "Time", cell: (row) => duration(row.ms), sortBy: (row) => row.ms },
    hasCosts && {
      key: "cost", title: "Cost", sortBy: (row) => row.cost,
      cell: (row) => (row.cost === null ? "unknown" : row.costText),
    },
  ].filter(Boolean),
  filters: [
    ...WORST_FIRST.map((key) => ({ key, title: label(key), test: (row) => row.status === key })),
    { key: "flaky", title: "Flaky", test: (row) => row.flaky },
  ],
  evaluatorsOf: (row) => row.scores.map(([name]) => name).filter((name) => index.evaluators.includes(name)),
  addressesOf: (row) => [row.at],
  badges: (row) => badge(row.status),
  facts: (row) => [trialsText(row), duration(row.ms), row.costText].map((fact) => fact && el("span", fact)),

  async detail(row) {
    const trials = await loadTrials(row.at);
    const trial = chosenTrial(trials, row.status, "trial");
    return [
      trialPicker(trials, trial, "trial"),
      trialNotice(trial, index.testId),
      evaluationsSection(trial),
      outputSections(trial),
      namedValues("Inputs", trial.inputs),
      evidenceSections(trial),
    ];
  },
});

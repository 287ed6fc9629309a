// Two values side by side, with what differs marked.

// A word, a run of spaces, or any other single character. Scripts without spaces go a character at a time.
const TOKEN = /(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])[\p{L}\p{M}\p{N}_]){1,200}| +|[^]/gu;
const LINE = /[^\n]*\n|[^\n]+/g;
const MOST_CELLS = 4e6;
const CONTEXT = 200;

/** For two lists, which items of each are outside a longest common subsequence. If that is too much work, all between their common ends. */
function differing(left, right) {
  let start = 0;
  let [leftEnd, rightEnd] = [left.length, right.length];
  while (start < leftEnd && start < rightEnd && left[start] === right[start]) start++;
  while (start < leftEnd && start < rightEnd && left[leftEnd - 1] === right[rightEnd - 1]) leftEnd--, rightEnd--;
  const [height, width] = [leftEnd - start, rightEnd - start];
  const marks = [left, right].map((list, side) => new Uint8Array(list.length).fill(1, start, side ? rightEnd : leftEnd));
  if (height * width > MOST_CELLS) return { marks, isRough: true };
  const common = Array.from({ length: height + 1 }, () => new Uint16Array(width + 1));
  const isSame = (row, column) => left[start + row] === right[start + column];
  for (let row = height - 1; row >= 0; row--) {
    for (let column = width - 1; column >= 0; column--) {
      common[row][column] = isSame(row, column)
        ? common[row + 1][column + 1] + 1
        : Math.max(common[row + 1][column], common[row][column + 1]);
    }
  }
  for (let row = 0, column = 0; row < height && column < width; ) {
    if (isSame(row, column)) marks[0][start + row++] = marks[1][start + column++] = 0;
    else if (common[row + 1][column] >= common[row][column + 1]) row++;
    else column++;
  }
  return { marks, isRough: false };
}

/** Tokens joined into [text, tag] pieces. A lone space between two differences joins them, and a lone line break shows. */
function joined(tokens, marks, tag) {
  const pieces = [];
  tokens.forEach((token, at) => {
    const own = marks[at] || (token === " " && marks[at - 1] && marks[at + 1]) ? tag : null;
    if (pieces.length && pieces.at(-1)[1] === own) pieces.at(-1)[0] += token;
    else pieces.push([token, own]);
  });
  return pieces.map(([text, own]) => [own && !text.trim() ? text.replaceAll("\n", "↵\n") : text, own]);
}

/** The pieces of each text: by word, or by line when the words are too many. */
function diffTexts(left, right) {
  const attempts = [];
  for (const unit of [TOKEN, LINE]) {
    const tokens = [left, right].map((text) => text.match(unit) ?? []);
    attempts.push({ tokens, ...differing(...tokens) });
    if (!attempts[0].isRough) break;
  }
  const best = attempts.find(({ tokens, isRough }) => !isRough && tokens[0].length > 1) ?? attempts[0];
  return ["del", "ins"].map((tag, side) => joined(best.tokens[side], best.marks[side], tag));
}

/** A long common start would push the first difference out of sight. */
function fromFirstDifference(sides) {
  const common = Math.min(...sides.map(([first]) => (first && !first[1] ? first[0].length : 0)));
  if (common <= FIRST_CHARACTERS / 2) return sides;
  const skipped = common - CONTEXT;
  const note = [`… ${number(skipped)} equal characters …\n`, "small"];
  return sides.map(([[text], ...rest]) => [note, [text.slice(skipped)], ...rest]);
}

/** Two texts as they are. Anything else as JSON, so that "1" and 1 differ and the order of keys does not count. */
function comparableTexts(values) {
  if (values.every((value) => typeof value === "string")) return values;
  return values.map((value) => (typeof value === "string" ? `"${value}"` : JSON.stringify(value, sortedKeys, 2)));
}

/**
 * A short expectation, or a list of them, is only meant to occur in the output: marking all the rest would say
 * nothing. Returns the output's pieces with each occurrence marked, or null.
 */
function occurrences(expected, actual, whole) {
  const parts = Array.isArray(expected) && typeof actual === "string" ? expected : [expected];
  const isShort = (part) => typeof part === "string" && part.trim() && part.length * 2 < whole.length;
  if (!parts.length || !parts.every(isShort)) return null;
  const pieces = [];
  let done = 0;
  for (const [at, part] of parts.map((one) => [whole.indexOf(one), one]).sort(([a], [b]) => a - b)) {
    if (at < done) continue;
    pieces.push([whole.slice(done, at)], [part, "mark"]);
    done = at + part.length;
  }
  return done ? [...pieces, [whole.slice(done)]] : null;
}

/** A value that is undefined is absent, and nothing is marked against it. */
function sideBySide(names, values, { isCut = false, isExpected = false } = {}) {
  const panes = (boxes) => el(isExpected ? "div.beside.expected" : "div.beside", boxes.map((box, side) => el("div.pane", el("h4", names[side]), box)));
  if (values.includes(undefined)) return panes(values.map((value) => valueBox(value) ?? el("p.aside", "(none)")));
  const texts = comparableTexts(values);
  const where = isCut ? " in the part shown" : texts[0].includes("[redacted]") ? " outside what was redacted" : "";
  if (texts[0] === texts[1]) return [panes(values.map(valueBox)), el("p.aside", `No difference${where}.`)];
  const found = isExpected && occurrences(...values, typeof values[1] === "string" ? values[1] : texts[1]);
  if (found) return [panes([valueBox(values[0]), piecesBox(found)]), el("p.aside", "Expected text is marked where it occurs in the output.")];
  return panes(fromFirstDifference(diffTexts(...texts)).map(piecesBox));
}

// Showing a value, however long.

const FIRST_CHARACTERS = 20000;

function sortedKeys(key, value) {
  return isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}

/** Text as it is, and anything else as JSON, on one line if that is short. */
function valueText(value) {
  if (typeof value === "string") return value === "" ? '""' : value;
  const indented = JSON.stringify(value, null, 2);
  const line = indented.replace(/\n */g, " ");
  return line.length <= 80 ? line : indented;
}

/** A box of [text, tag] pieces. Laying out a long text is slow, so its end waits until it is asked for. */
function piecesBox(pieces) {
  const box = el("pre.value");
  const fill = (room) => {
    box.replaceChildren();
    for (const [text, tag] of pieces) {
      if (room > 0) box.append(tag ? el(tag, text.slice(0, room)) : printable(text.slice(0, room)));
      room -= text.length;
    }
    if (room < 0) {
      const click = () => { fill(Infinity); box.tabIndex = 0; box.focus(); };
      box.append(el("button", { type: "button", click }, `Show ${counted(-room, "more character")}`));
    }
  };
  fill(FIRST_CHARACTERS);
  return box;
}

const valueBox = (value) => (value === undefined ? null : piecesBox([[valueText(value)]]));

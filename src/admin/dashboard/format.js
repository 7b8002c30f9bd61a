// Figures and names as text.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** Keeps a decimal where rounding would hide a trickle. */
export function count(value = 0) {
  return value > 0 && value < 10 && !Number.isInteger(value)
    ? value.toFixed(1)
    : WHOLE.format(value);
}

/** Such as `12.5K`. */
export function short(value = 0) {
  return SHORT.format(value);
}

/** @param {number} amount @param {string} noun */
export function counted(amount, noun) {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

export function bytes(value = 0) {
  return scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
}

export function nanos(value = 0) {
  return scaled(value, 1000, ["ns", "µs", "ms", "s"]);
}

/** @param {number} value @param {number} step @param {string[]} units */
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return `${THREE_DIGITS.format(value)} ${units[unit]}`;
}

/** In its two largest units, such as `3 d 4 h`. @param {number} millis */
export function duration(millis) {
  const seconds = Math.max(0, Math.round(millis / 1000));
  const amounts = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60];
  const parts = amounts.map((amount, index) =>
    amount < 1 ? "" : `${Math.floor(amount)} ${["d", "h", "min", "s"][index]}`,
  );
  const first = parts.findIndex(Boolean);
  return first < 0 ? "0 s" : `${parts[first]} ${parts[first + 1] ?? ""}`.trim();
}

/**
 * Spells out the characters that would hide in a name, or reorder what is around it.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu,
    (character) => `\\u{${character.charCodeAt(0).toString(16)}}`,
  );
}

/** Any value of a field table. @param {unknown} value */
export function field(value) {
  return visible(typeof value === "string" ? value : JSON.stringify(value));
}

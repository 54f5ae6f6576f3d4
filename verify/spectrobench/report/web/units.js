// Numbers as text.

export const round = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 }).format;

// Writes a value in the largest of these units in which it rounds to 1 or more, or else in the smallest.
function inUnits(value, sizes) {
  const units = Object.keys(sizes);
  const unit = units.find((each) => value >= 0.9995 * sizes[each]) ?? units.at(-1);
  return `${round(value / sizes[unit])} ${unit}`;
}

export const seconds = (value) => inUnits(value, { s: 1, ms: 1e-3, µs: 1e-6 });
export const bytes = (value) => inUnits(value, { GB: 1e9, MB: 1e6, kB: 1e3 });
export const exponent = (value) => (value ? value.toExponential(1) : "0");

const MINUTES_IN = { day: 1440, hour: 60, minute: 1 };

export function ago(date) {
  const minutes = (Date.now() - Date.parse(date)) / 60e3;
  const unit = Object.keys(MINUTES_IN).find((each) => minutes >= MINUTES_IN[each]) ?? "minute";
  return new Intl.RelativeTimeFormat("en").format(-Math.round(minutes / MINUTES_IN[unit]), unit);
}

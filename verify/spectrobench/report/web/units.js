// Numbers as text.

export const round = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 }).format;

const scaled = (units) => (value) => {
  const [unit, size] = Object.entries(units).find(([, size]) => value >= 0.9995 * size) ?? Object.entries(units).at(-1);
  return `${round(value / size)} ${unit}`;
};

export const seconds = scaled({ s: 1, ms: 1e-3, µs: 1e-6 });
export const bytes = scaled({ GB: 1e9, MB: 1e6, kB: 1e3 });
export const times = (value) => `${round(value)}×`;
export const percent = (value) => (value > 0 && value < 0.01 ? "<1%" : `${Math.round(100 * value)}%`);
export const exponent = (value) => (value ? value.toExponential(1) : "0");
export const interval = ([value, low, high]) => `${value.toFixed(2)} (${low.toFixed(2)} to ${high.toFixed(2)})`;

export function ago(date) {
  const minutes = (Date.now() - Date.parse(date)) / 60e3;
  const [unit, size] = Object.entries({ day: 1440, hour: 60 }).find(([, size]) => minutes >= size) ?? ["minute", 1];
  return new Intl.RelativeTimeFormat("en").format(-Math.round(minutes / size), unit);
}

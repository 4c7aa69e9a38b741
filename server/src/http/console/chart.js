// Two small charts.

import { h, meter } from "./dom.js";

/** A line through evenly spaced values, over a scale that includes `base`. */
export function line(values, { base = 0, is } = {}) {
  const [low, high] = [Math.min(base, ...values), Math.max(base, ...values)];
  const y = (value) => (98 - (90 * (value - low)) / (high - low || 1)).toFixed(1);
  const points = values.map((value, at) => `${((100 * at) / (values.length - 1)).toFixed(1)},${y(value)}`);
  const path = `M${points.join("L")}`;
  return h(
    "svg.line",
    { is, viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
    values.length > 1 && [h("path.area", { d: `${path}V${y(base)}H0Z` }), h("path", { d: path })],
  );
}

/** A bar for each `[label, value]`, where the value is a number's text. */
export function bars(pairs) {
  const size = (text) => (Number.isFinite(Number(text)) ? Math.abs(text) : 0);
  const longest = Math.max(...pairs.map(([, text]) => size(text))) || 1;
  const bar = ([label, text]) => [
    h("span.label", label ?? "NULL"),
    h("span", { is: text < 0 && "negative" }, meter(size(text) / longest)),
    h("span.number", text ?? "NULL"),
  ];
  return h("div.bars", pairs.map(bar));
}

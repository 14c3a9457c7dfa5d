// @ts-check

import { Card } from "./parts.js";
import { html, useState } from "./ui.js";

/** @typedef {{ name: string, tone: string, values: (number | undefined)[] }} Series */

/**
 * Draws into a box of 100 by 100.
 * @param {{ series: Series[], top: number }} props
 */
function Lines({ series, top }) {
  return series.map(({ tone, values }) => {
    // Red is drawn only around the times when something was wrong.
    /** @param {number} at */
    const hidden = (at) => tone === "bad" && !values[at - 1] && !values[at] && !values[at + 1];
    const step = 100 / (values.length - 1);
    const points = values.map((value, index) =>
      value === undefined || hidden(index)
        ? "|"
        : `${(index * step).toFixed(1)},${(100 - 100 * value / top).toFixed(1)}`
    );
    const runs = points.join(" ").split("|").map((run) => run.trim()).filter(Boolean);
    const areas = runs.map((run) => `M${parseFloat(run)},100 ${run}V100Z`);
    return html`
      <g class=${tone}>
        <path class="area" d=${areas.join("")} />
        <path class="line" d=${runs.map((run) => `M${run}h0`).join("")} />
      </g>
    `;
  });
}

/** @param {Series[]} series */
function highest(series) {
  return Math.max(0, ...series.flatMap(({ values }) => values.map((value) => value ?? 0)));
}

/** @param {{ trend: [rate: number, errors: number][] }} props */
export function Sparkline({ trend }) {
  const series = [
    { name: "calls", tone: "accent", values: trend.map(([rate]) => rate) },
    { name: "failures", tone: "bad", values: trend.map(([, errors]) => errors) },
  ];
  const top = highest(series);
  if (top === 0) series[0].tone = "idle";
  return html`
    <svg class="spark" viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
      <${Lines} series=${series} top=${top || 1} />
    </svg>
  `;
}

/**
 * Five minutes. The legend gives the latest values, or those under the pointer.
 * @param {{ title: string, note: string, series: Series[], format(value?: number): string }} props
 */
export function Chart({ title, note, series, format }) {
  const [share, setShare] = useState(1);
  const most = highest(series) || 1;
  const unit = 10 ** Math.floor(Math.log10(most));
  const top = unit * ([1, 2, 4, 6, 8].find((times) => times * unit >= most) ?? 10);
  /** @param {PointerEvent} event */
  const follow = ({ clientX, currentTarget }) => {
    const { left, width } = /** @type {Element} */ (currentTarget).getBoundingClientRect();
    setShare(Math.min(1, Math.max(0, (clientX - left) / width)));
  };
  return html`
    <${Card} title=${title} note=${note}>
      <div class="chart">
        <div class="legend">
          ${series.map(({ name, tone, values }) =>
            html`
              <span><i class="dot ${tone}" />${name} <b>${format(
                values[Math.round(share * (values.length - 1))],
              )}</b></span>
            `
          )}
        </div>
        <div class="y"><span>${format(top)}</span><span>0</span></div>
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true"
          onPointerMove=${follow} onPointerLeave=${() => setShare(1)}>
          <path class="grid" d="M0,0H100M0,50H100M0,100H100${share < 1
            ? `M${share * 100},0V100`
            : ""}" />
          <${Lines} series=${series} top=${top} />
        </svg>
        <div class="x"><span>5 min ago</span><span>now</span></div>
      </div>
      <//>
  `;
}

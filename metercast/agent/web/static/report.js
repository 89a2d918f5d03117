"use strict";

const PALETTE = ["#0b6fd6", "#d9822b", "#2f9e62", "#9c5fd1", "#8793a3", "#d1495b"];
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;"); // Plotly reads tags in labels
const percent = { tickformat: ".1~%", hoverformat: ".1%" };

const drawers = {
  leads(id, { leads }) {
    const hours = Array.from({ length: 24 }, (_, index) => index + 1);
    const traces = leads.map(([model, errors], n) => line(model, hours, errors, { color: PALETTE[n], width: n ? 1.3 : 3 }));
    plot(id, traces, { legend: legendAbove, xaxis: { tickvals: [1, 6, 12, 18, 24], title: { text: "Hours ahead" } }, yaxis: percent });
  },
  clusters(id, { clusters }) {
    const traces = clusters.flatMap(({ name, meters, apf, mape, expected_mape: expected }, n) => {
      const color = PALETTE[n % PALETTE.length];
      const order = apf.map((_, index) => index).sort((a, b) => apf[a] - apf[b]);
      return [
        { name, x: apf, y: mape, text: meters.map(asText), mode: "markers", marker: { color, size: 8 } },
        line(name, order.map((index) => apf[index]), order.map((index) => expected[index]), { color, width: 1 }, { showlegend: false, hoverinfo: "skip" }),
      ];
    });
    plot(id, traces, { legend: legendAbove, hovermode: "closest", xaxis: { ...percent, rangemode: "tozero", title: { text: "APF" } }, yaxis: { ...percent, title: { text: "MAPE" } } });
  },
  use(id, { use }, index) {
    const { days, kwh, expected } = use[index];
    const traces = [line("Measured", days, kwh, { color: colour("text"), width: 1.5 }), line("Expected", days, expected, { color: colour("accent"), width: 1.5 })];
    plot(id, traces, { legend: legendAbove });
  },
  attention(id, { attention }) {
    const daysAgo = attention.map((_, index) => (7 * (attention.length - index - 0.5)) / attention.length);
    plot(id, [{ type: "bar", name: "Attention", x: daysAgo, y: attention, marker: { color: colour("accent") } }], {
      xaxis: { autorange: "reversed", dtick: 1, title: { text: "Days before the forecast" } },
      yaxis: percent,
    });
  },
  costs(id, { costs }) {
    const bars = { type: "bar", name: "", orientation: "h", y: costs.map(([name]) => name), x: costs.map(([, cost]) => cost), marker: { color: colour("accent") } };
    plot(id, [bars], { hovermode: "closest", xaxis: percent });
  },
};

for (const site of document.querySelectorAll("article")) {
  const charts = JSON.parse(site.querySelector("script").textContent);
  site.querySelectorAll("[data-chart]").forEach((holder, n) => {
    holder.id = `${site.id}-chart-${n}`;
    drawers[holder.dataset.chart](holder.id, charts, holder.dataset.index);
  });
}

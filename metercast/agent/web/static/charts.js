"use strict";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const line = (name, x, y, style, more) => ({ name, x, y, mode: "lines", line: style, ...more });
const legendAbove = { orientation: "h", traceorder: "normal", y: 1, yanchor: "bottom" };

function plot(id, traces, { xaxis, yaxis, ...layout }) {
  const axis = { gridcolor: colour("line"), zerolinecolor: colour("line"), automargin: true };
  const shared = {
    margin: { l: 8, r: 8, t: 8, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: "system-ui, sans-serif", color: colour("muted") },
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("card") },
    uirevision: id, // keeps the reader's zoom when the data is refreshed
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, rangemode: "tozero", fixedrange: true, ...yaxis },
  };
  Plotly.react(id, traces, { ...shared, ...layout }, { displayModeBar: false, responsive: true });
}

"use strict";

function drawCharts() {
  const holder = document.getElementById("chart-data");
  if (!holder) return;
  const data = JSON.parse(holder.textContent);
  const past = data.hours.slice(0, data.measured.length);
  const ahead = data.hours.slice(data.measured.length);
  const rule = (colourName, place) => ({ type: "line", line: { color: colour(colourName), width: 1, dash: "dot" }, ...place });
  const shapes = [rule("muted", { x0: ahead[0], x1: ahead[0], yref: "paper", y0: 0, y1: 1 })];
  if (data.limit) shapes.push(rule("bad", { xref: "paper", x0: 0, x1: 1, y0: data.limit, y1: data.limit, name: "Limit", showlegend: true }));
  const firstShown = window.innerWidth < 760 ? data.hours.length - 96 : 0;
  plot(
    "load-chart",
    [
      line("Measured", past, data.measured, { color: colour("text"), width: 1.5 }),
      line("Forecast a day before", past, data.dayAhead, { color: colour("past"), width: 1.5, dash: "dot" }),
      line("p90", ahead, data.p90, { width: 0 }, { showlegend: false }),
      line("80 % band", ahead, data.p10, { width: 0 }, { fill: "tonexty", fillcolor: colour("band"), hovertemplate: "p10: %{y}<extra></extra>" }),
      line("Forecast", ahead, data.median, { color: colour("accent"), width: 2.5 }),
    ],
    {
      shapes,
      legend: legendAbove,
      xaxis: { range: [data.hours[firstShown], data.hours.at(-1)], hoverformat: "%a %-d %b, %H:%M", tickformat: "%a %-d<br>%H:%M" },
    },
  );
  const leads = data.errorByLead.map((_, index) => index + 1);
  plot("lead-chart", [{ type: "bar", name: "Mean error", x: leads, y: data.errorByLead, marker: { color: colour("accent") } }], {
    xaxis: { tickvals: [1, 6, 12, 18, 24], showgrid: false, fixedrange: true },
  });
}

let latestRequest = 0;

async function refresh() {
  const request = ++latestRequest;
  try {
    const html = await (await fetch(location.href)).text();
    if (request !== latestRequest) return;
    const fresh = new DOMParser().parseFromString(html, "text/html");
    for (const part of document.querySelectorAll("[data-live]")) {
      const replacement = fresh.getElementById(part.id);
      if (replacement && !replacement.isEqualNode(part)) part.replaceWith(replacement);
    }
    drawCharts();
  } catch {
    Object.assign(document.getElementById("health"), { className: "health bad", textContent: "No answer from metercast" });
  }
}

document.querySelector("input[type=search]")?.addEventListener("input", ({ target }) => {
  history.replaceState(null, "", `?${new URLSearchParams({ q: target.value })}`);
  refresh();
});
setInterval(refresh, 1000 * document.body.dataset.refreshS);
drawCharts();

#pragma once

#include <string_view>

namespace shoal::report {

// Shows the values under the pointer, and the run whose name it is on. The page is whole without it.
constexpr std::string_view kPageScript = R"js(
const box = document.getElementById("reading");
const labels = document.querySelectorAll("nav [data-run]");
const cursor = document.createElementNS(document.querySelector("svg").namespaceURI, "path");
const show = number => number.toLocaleString("en", {maximumSignificantDigits: 6});
const nearest = (list, distance) => list.reduce((best, next) => distance(next) < distance(best) ? next : best);
cursor.classList.add("axis");

function readingAt(line, x) {
  const points = Array.from(line.points);
  const index = nearest([...points.keys()], i => Math.abs(points[i].x - x));
  const [step, mean, low, high] = line.dataset.readings.split(" ")[index].split(",").map(Number);
  const reaches = at => at > points[0].x - 3 && at < points.at(-1).x + 3;
  return {run: line.parentNode.dataset.run, x: points[index].x, step, mean, low, high, reaches};
}

function showReadings(event) {
  const chart = event.target.closest("figure > svg");
  const lines = chart ? [...chart.querySelectorAll("polyline")] : [];
  box.hidden = lines.length === 0;
  cursor.remove();
  if (box.hidden) return;
  const pointer = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
  const readings = lines.map(line => readingAt(line, pointer.x));
  const {x} = nearest(readings, reading => Math.abs(reading.x - pointer.x));
  const table = document.createElement("table");
  for (const {run, step, mean, low, high} of readings.filter(reading => reading.reaches(x))) {
    const row = table.insertRow();
    const range = low === undefined ? "" : `${show(low)} to ${show(high)} up to `;
    row.insertCell().append(labels[run].cloneNode(true));
    row.insertCell().append(show(mean));
    row.insertCell().append(`${range}step ${step.toLocaleString("en")}`);
  }
  cursor.setAttribute("d", `M${x} 0V${chart.querySelector(".axis").getBBox().y}`);
  chart.append(cursor);
  box.replaceChildren(table);
  const place = (at, size, room) => `${Math.max(0, at + size + 30 < room ? at + 14 : at - size - 14)}px`;
  box.style.left = place(event.clientX, box.offsetWidth, innerWidth);
  box.style.top = place(event.clientY, box.offsetHeight, innerHeight);
}

function singleOut(event) {
  const run = event.target.closest("span[data-run]")?.dataset.run;
  for (const curve of document.querySelectorAll("g[data-run]")) {
    curve.classList.toggle("faded", run !== undefined && curve.dataset.run !== run);
  }
}

document.addEventListener("pointermove", showReadings);
document.addEventListener("pointerover", singleOut);
document.addEventListener("scroll", () => { box.hidden = true; });
)js";

}  // namespace shoal::report

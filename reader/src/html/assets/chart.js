// Reads a value off a chart of memory over time, by mouse, touch or keys.
function duration(micros) {
  const [scale, unit] = micros < 1e3 ? [1, "µs"] : micros < 1e6 ? [1e3, "ms"] : [1e6, "s"];
  return `${Number((micros / scale).toFixed(2))} ${unit}`;
}

function setUpChart(chart) {
  // The most that was live in each of some equal stretches of time.
  const levels = JSON.parse(chart.dataset.levels);
  const [plot, cursor, reading] = [chart.firstElementChild, chart.querySelector(".cursor"), chart.nextElementSibling];
  const last = levels.length - 1;
  let column = Number(chart.dataset.peak);

  function read(wanted) {
    column = Math.max(0, Math.min(last, wanted));
    const share = (column + 0.5) / levels.length;
    ["x1", "x2"].forEach((name) => cursor.setAttribute(name, `${100 * share}%`));
    reading.textContent = `${bytes(levels[column])} at ${duration(share * chart.dataset.end)}`;
    chart.setAttribute("aria-valuenow", column);
    chart.setAttribute("aria-valuetext", reading.textContent);
    chart.classList.add("read");
  }

  chart.tabIndex = 0;
  chart.setAttribute("role", "slider");
  chart.setAttribute("aria-valuemax", last);
  chart.setAttribute("aria-valuenow", column);
  chart.onfocus = () => read(column);
  chart.onpointerdown = chart.onpointermove = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    read(Math.floor((levels.length * (event.clientX - left)) / width));
  };
  chart.onkeydown = (event) => {
    const step = event.shiftKey ? 1 : levels.length / 50;
    const wanted = { ArrowLeft: column - step, ArrowRight: column + step, Home: 0, End: last }[event.key];
    if (wanted === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    read(wanted);
  };
}

document.querySelectorAll(".chart").forEach(setUpChart);


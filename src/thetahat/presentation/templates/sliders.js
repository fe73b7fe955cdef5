"use strict";

const BYTES_PER_COORDINATE = 2;

function describeLoglik(loglik, maxLoglik) {
  if (loglik === null) return "The likelihood is zero at these values.";
  const difference = Math.abs(maxLoglik - loglik).toFixed(2);
  const direction = loglik > maxLoglik ? "above" : "below";
  const comparison = difference === "0.00" ? "the same as" : `${difference} ${direction}`;
  return `Log-likelihood ${loglik.toFixed(2)} (${comparison} the fit's)`;
}

function decodeBase64(text) {
  return new DataView(Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer);
}

// Return the SVG path of the distribution function at one grid point.
function buildCurvePath(table, curveY, gridIndex) {
  const commands = table.curveX.map((x, vertexIndex) => {
    const offset = BYTES_PER_COORDINATE * (gridIndex * table.curveX.length + vertexIndex);
    const y = curveY.getInt16(offset, /* littleEndian */ true) / table.unitsPerPoint;
    if (vertexIndex === 0) return `M${x} ${y}`;
    return table.isStepFunction ? `H${x}V${y}` : `L${x} ${y}`;
  });
  return commands.join("");
}

// The lookup table is computed in Python, in the SVG coordinates of the two charts.
function initializePanel(panel) {
  const table = JSON.parse(panel.dataset.table);
  const curveY = decodeBase64(table.curveY);
  const sliders = [...panel.querySelectorAll("input")];
  const curve = panel.querySelector(".curve");
  const point = panel.querySelector(".point");
  const loglikOutput = panel.querySelector(".loglik");

  function updatePanel() {
    let gridIndex = 0; // In row-major order.
    sliders.forEach((slider, axis) => {
      const labels = table.labels[axis];
      gridIndex = gridIndex * labels.length + slider.valueAsNumber;
      slider.nextElementSibling.value = labels[slider.value];
      slider.setAttribute("aria-valuetext", labels[slider.value]);
    });
    curve.setAttribute("d", buildCurvePath(table, curveY, gridIndex));
    const [x, y, loglik] = table.points[gridIndex];
    point.setAttribute("cx", x);
    point.setAttribute("cy", y);
    loglikOutput.value = describeLoglik(loglik, table.maxLoglik);
  }

  panel.addEventListener("input", updatePanel);
  panel.querySelector("button").addEventListener("click", () => {
    for (const slider of sliders) slider.value = slider.defaultValue;
    updatePanel();
  });
  updatePanel();
}

document.querySelectorAll(".sliders").forEach(initializePanel);

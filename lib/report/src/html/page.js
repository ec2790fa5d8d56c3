'use strict';

// For each kind of heat map: a cell's place on the ramp, and its tooltip.
const KINDS = {
  activity: {
    level: (map, row, column) => map.values[row][column] / 100,
    tip: (map, row, column) =>
      `Rank ${map.rows[row]} at ${map.columns[column]}: ${map.values[row][column]}% in MPI`,
  },
  traffic: {
    // The lightest traffic must still show against none.
    level: (map, row, column) =>
      map.counts[row][column] ? 0.15 + 0.85 * Math.sqrt(map.values[row][column] / (map.largest || 1)) : 0,
    tip: (map, row, column) =>
      `From ${map.rows[row]} to ${map.columns[column]}: ${map.values[row][column].toLocaleString('en')} bytes` +
      ` in ${map.counts[row][column].toLocaleString('en')} messages`,
  },
};

const maps = new Map([...document.querySelectorAll('canvas')].map(canvas => [canvas, JSON.parse(canvas.dataset.map)]));

function paint() {
  for (const [canvas, map] of maps) {
    const stop = number => getComputedStyle(canvas).getPropertyValue(`--heat-${number}`);
    const stops = [0, 1, 2].map(number => stop(number).match(/\w\w/g).map(hex => parseInt(hex, 16)));
    [canvas.width, canvas.height] = [map.columns.length, map.rows.length];
    const image = new ImageData(canvas.width, canvas.height);
    map.values.forEach((cells, row) => cells.forEach((_, column) => {
      const at = 2 * Math.min(KINDS[map.kind].level(map, row, column), 1), low = at < 1 ? 0 : 1;
      const colour = stops[low].map((part, channel) => part + (stops[low + 1][channel] - part) * (at - low));
      image.data.set([...colour, 255], 4 * (row * canvas.width + column));
    }));
    canvas.getContext('2d').putImageData(image, 0, 0);
  }
}

function tipAt({target, offsetX, offsetY}) {
  const map = maps.get(target);
  if (!map) return target.closest('[data-tip]')?.dataset.tip;
  const cell = (offset, length, cells) => Math.max(0, Math.min(cells - 1, Math.floor(offset / length * cells)));
  return KINDS[map.kind].tip(
    map, cell(offsetY, target.clientHeight, target.height), cell(offsetX, target.clientWidth, target.width));
}

function showTip(event) {
  const tip = document.getElementById('tip');
  tip.textContent = tipAt(event) ?? '';
  tip.hidden = !tip.textContent;
  // Against the right edge it would measure narrower than it is.
  tip.style.left = '0';
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${event.clientY - tip.offsetHeight - 10}px`;
}

function sortBy(heading) {
  const isText = heading.classList.contains('text');
  const ascending = heading.ariaSort ? heading.ariaSort === 'descending' : isText;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = ascending ? 'ascending' : 'descending';
  const collator = new Intl.Collator('en', {numeric: true});
  const compare = (a, b) => isText ? collator.compare(a.textContent, b.textContent) : a.dataset.v - b.dataset.v;
  const body = heading.closest('table').tBodies[0], at = heading.cellIndex;
  body.append(...[...body.rows].sort((a, b) => (ascending ? 1 : -1) * compare(a.cells[at], b.cells[at])));
}

function widen({target, currentTarget: flame}) {
  const frame = target.closest('button');
  flame.style.setProperty('--from', frame?.style.getPropertyValue('--x') ?? 0);
  flame.style.setProperty('--span', frame?.style.getPropertyValue('--w') ?? 1);
}

document.querySelector('.flame')?.addEventListener('click', widen);
for (const heading of document.querySelectorAll('th')) heading.addEventListener('click', () => sortBy(heading));
document.body.addEventListener('pointermove', showTip);
addEventListener('scroll', () => { document.getElementById('tip').hidden = true; });
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', paint);
paint();

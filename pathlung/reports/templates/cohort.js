// The list of cases, its charts, and the way from case to case.
const PAGE_ROWS = 100, BINS = 40, FEW = 3;
const byId = id => document.getElementById(id), dialog = byId("viewer"), note = byId("note");
const collator = new Intl.Collator(undefined, {numeric: true});
const flagsOf = item => item.flags ? item.flags.split(" ") : [];
const format = (value, factor, digits) => value === null ? "" : (value * factor).toFixed(digits);
let listed = [], tour = [], page = 0, open = null;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function draw(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// A histogram whose thin bins are points, so that one odd case shows among thousands.
function chart([column, heading, factor, digits]) {
  const items = data.cases.filter(item => item[column] !== null).sort((a, b) => a[column] - b[column]);
  if (!items.length) return "";
  const low = items[0][column], span = items.at(-1)[column] - low || 1, bins = Array.from({length: BINS}, () => []);
  for (const item of items) bins[Math.min(Math.floor((item[column] - low) / span * BINS), BINS - 1)].push(item);
  const most = Math.max(...bins.map(bin => bin.length), 8), svg = draw("svg", {height: 62, class: "chart", role: "img", "aria-label": heading});
  bins.forEach((bin, n) => {
    const height = Math.max(44 * Math.sqrt(bin.length / most), 8);
    if (bin.length > FEW) return svg.append(draw("rect", {x: `${100 * n / BINS}%`, width: `${90 / BINS}%`, y: 46 - height, height}, draw("title", {}, `${bin.length} cases`)));
    bin.forEach((item, level) => {
      const point = draw("circle", {cx: `${100 * (n + 0.45) / BINS}%`, cy: 42 - 8 * level, r: 3.6}, draw("title", {}, `${item.case}: ${format(item[column], factor, digits)}`));
      point.onclick = () => begin(item);
      svg.append(point);
    });
  });
  svg.append(draw("line", {x1: 0, x2: "100%", y1: 47, y2: 47}), draw("text", {y: 60}, format(low, factor, digits)),
    draw("text", {x: "100%", y: 60, "text-anchor": "end"}, format(items.at(-1)[column], factor, digits)));
  return make("figure", {}, make("figcaption", {}, heading), svg);
}

const filters = {
  "All cases": () => true,
  "No verdict yet": item => !item.verdict,
  "Flagged": item => item.flags,
  "With a warning": item => item.warnings,
  "Failed or out of date": item => item.error,
  "Edited": item => item.edited,
  ...Object.fromEntries(["accept", "correct", "reject"].map(verdict => [`Verdict: ${verdict}`, item => item.verdict === verdict])),
};

function row(item) {
  const plain = (item.warnings || "").split(" | ").filter(text => text && !(text.split(":")[0] in data.flags));
  const remarks = [item.error && `${item.status}: ${item.error}`, item.edited && "edited", ...flagsOf(item), ...plain].filter(Boolean);
  const headings = byId("cases").tHead.rows[0].cells;
  return make("tr", {className: item.error ? "failed" : item.flags ? "flagged" : ""},
    make("td", {className: "text"}, make("button", {onclick: () => begin(item)}, item.case)),
    make("td", {className: "text"}, remarks.join("; ")),
    make("td", {className: "text"}, [item.verdict, item.note].filter(Boolean).join(": ")),
    ...data.shown.map(([column, , factor, digits], n) => make("td", {className: headings[n + 3].className}, format(item[column], factor, digits))),
    make("td", {className: "wide"}, item.picture ? make("img", {loading: "lazy", src: urlOf(item.picture), alt: "Outline in three planes", onclick: () => begin(item)}) : ""));
}

function showList(rows = PAGE_ROWS) {
  const wanted = byId("search").value.toLowerCase(), passes = filters[byId("filter").value];
  listed = data.cases.filter(item => passes(item) && item.case.toLowerCase().includes(wanted));
  const pages = Math.max(Math.ceil(listed.length / rows), 1), shown = Math.min(page, pages - 1);
  byId("cases").tBodies[0].replaceChildren(...listed.slice(shown * rows, (shown + 1) * rows).map(row));
  byId("page").textContent = `Page ${shown + 1} of ${pages}, ${listed.length} cases`;
  byId("earlier").disabled = shown === 0;
  byId("later").disabled = shown === pages - 1;
  byId("progress").textContent = `${data.cases.filter(item => item.verdict).length} of ${data.cases.length} have a verdict`;
}

function showControls() {
  for (const button of dialog.querySelectorAll("[data-layer]")) button.ariaPressed = layers[button.dataset.layer];
  for (const button of dialog.querySelectorAll("[data-verdict]")) Object.assign(button, {ariaPressed: open.verdict === button.dataset.verdict, disabled: !open.mask_id});
  const lobes = open.parts[2][0] !== null;
  dialog.querySelector("[data-layer=lobes]").disabled = !lobes;
  const shown = [...(layers.outline ? data.lungs : []), ...(layers.findings ? data.findings : []), ...(layers.doubt ? [{name: "Doubtful", colour: DOUBT_COLOUR}] : [])];
  byId("colours").replaceChildren(...shown.flatMap(label => [make("span", {className: "swatch", style: `background: rgb(${label.colour})`}), `${label.name}\u2003`]));
}

async function show(item) {
  open = item;
  const place = tour.indexOf(item);
  byId("name").textContent = `${item.case} (${place + 1} of ${tour.length})${item.edited ? ", edited" : ""}`;
  note.value = item.note || "";
  const remarks = [item.error, ...(item.warnings || "").split(" | ")].filter(Boolean).map(text => {
    const advice = data.flags[text.split(":")[0]];
    return make("p", {className: text === item.error ? "failed" : advice ? "flagged" : ""}, `${text}. `, advice ? advice[1] : "");
  });
  byId("remarks").replaceChildren(...remarks);
  const parts = [...data.lungs, ...data.lobes].map((label, n) => [label, ...item.parts[n]]).filter(([, ml]) => ml !== null);
  const line = (heading, cell) => make("tr", {}, make("th", {className: "text"}, heading), ...parts.map(part => make("td", {}, cell(...part))));
  byId("parts").replaceChildren(...(parts.length ? [line("", label => label.structure.slice(5)), line("mL", (_, ml) => format(ml, 1, 0)), line("Diseased, %", (_, ml, share) => format(share, 100, 1))] : []));
  showControls();
  // The last case's picture must not stand under this one's name.
  current = null;
  canvases.forEach(canvas => canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height));
  const view = item.view && await loadView(item);
  if (open !== item) return;
  current = view ? {view, at: [...view.start]} : null;
  if (!view && !item.error) byId("remarks").prepend(make("p", {className: "failed"}, "Its view is missing. Keep the folder views beside this page."));
  drawPlanes();
  if (view && !sliders.includes(document.activeElement) && document.activeElement !== note && !dialog.querySelector("button:focus")) sliders[0].focus();
  if (tour[place + 1]?.view) loadView(tour[place + 1]);
}

function begin(item) {
  if (!item) return;
  tour = listed.includes(item) ? listed : data.cases;
  dialog.showModal();
  show(item);
}

function step(by) {
  const next = tour[tour.indexOf(open) + by];
  if (next) show(next);
}

function judge(verdict) {
  open.verdict = open.verdict === verdict && verdict !== "accept" ? "" : verdict;
  keepVerdict(open);
  showControls();
  if (verdict === "accept") step(1);
  else if (open.verdict) note.focus();
}

for (const button of dialog.querySelectorAll("[data-key]")) button.onclick = () => {
  const {key, layer, verdict} = button.dataset;
  if (verdict) return judge(verdict);
  if (!layer) return step(key === "n" ? 1 : -1);
  layers[layer] = !layers[layer];
  showControls();
  drawPlanes();
};
onkeydown = event => {
  if (!dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase(), button = /^[a-z]$/.test(key) && dialog.querySelector(`[data-key=${key}]`);
  if (event.target === note) {
    if (key !== "enter") return;
    note.blur();
    step(1);
  } else if (key === "t") note.focus();
  else if (button) button.click();
  else if (current && /^arrow(up|down)$/.test(key) && !sliders.includes(event.target)) {
    moveTo(0, current.at[0] + (key === "arrowup" ? 1 : -1));
    drawPlanes();
  } else return;
  event.preventDefault();
};
note.oninput = () => { open.note = note.value; keepVerdict(open); };
byId("close").onclick = () => dialog.close();
dialog.onclose = () => {
  page = Math.floor(Math.max(listed.indexOf(open), 0) / PAGE_ROWS);
  showList();
  (byId("cases").tBodies[0].rows[listed.indexOf(open) % PAGE_ROWS]?.querySelector("button") ?? byId("start")).focus();
};
for (const heading of document.querySelectorAll("#cases th[data-key]")) heading.firstChild.onclick = () => {
  const key = heading.dataset.key, sign = heading.ariaSort === "ascending" ? -1 : 1, empty = item => item[key] === null || item[key] === "";
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = heading.matches(".text") ? collator.compare : (a, b) => a - b;
  // Empty cells go last either way.
  data.cases.sort((a, b) => empty(a) - empty(b) || sign * compare(a[key], b[key]));
  page = 0;
  showList();
};
byId("search").oninput = byId("filter").onchange = () => { page = 0; showList(); };
byId("earlier").onclick = () => { page--; showList(); };
byId("later").onclick = () => { page++; showList(); };
byId("start").onclick = () => begin(listed.find(item => item.view && !item.verdict) ?? listed[0]);
byId("save").onclick = saveVerdicts;
onbeforeprint = () => { byId("legend").open = true; showList(data.cases.length); };
onafterprint = () => showList();

const counts = new Map();
for (const flag of data.cases.flatMap(flagsOf)) counts.set(flag, (counts.get(flag) ?? 0) + 1);
for (const [flag, count] of counts) {
  filters[`Flag: ${flag}`] = item => flagsOf(item).includes(flag);
  byId("legend").lastChild.append(make("dt", {}, `${flag} (${count})`), make("dd", {}, data.flags[flag].join(" ")));
}
byId("legend").hidden = !counts.size;
byId("filter").append(...Object.keys(filters).map(name => new Option(name)));
data.cases.forEach(restoreVerdict);
data.cases.sort((a, b) => !a.error - !b.error || b.doubt_ml - a.doubt_ml);
byId("charts").append(...data.shown.map(chart));
showList();

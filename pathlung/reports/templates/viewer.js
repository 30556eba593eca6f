// One case in three planes. `views/<case>.js` holds its voxels: see reports/view.py.
const DOUBT_COLOUR = [255, 60, 220], KEPT_VIEWS = 4;
const layers = {soft: false, outline: true, findings: true, lobes: true, doubt: false};
const views = new Map(), arrived = new Map();
const urlOf = name => name.split("/").map(encodeURIComponent).join("/");
let current = null;

function pathlungView(view) { arrived.set(document.currentScript, view); }

async function unpack(view) {
  const [depth, height, width] = view.shape, image = new Image();
  image.src = `data:image/jpeg;base64,${view.ct}`;
  await image.decode();
  const pen = new OffscreenCanvas(image.width, image.height).getContext("2d");
  pen.drawImage(image, 0, 0);
  const pixels = pen.getImageData(0, 0, image.width, image.height).data, ct = new Uint8Array(depth * height * width);
  for (let z = 0, at = 0; z < depth; z++) for (let y = 0; y < height; y++) {
    const from = (Math.floor(z / view.columns) * height + y) * image.width + z % view.columns * width;
    for (let x = 0; x < width; x++) ct[at++] = pixels[4 * (from + x)];
  }
  const packed = new Blob([Uint8Array.from(atob(view.overlays), c => c.charCodeAt(0))]);
  const overlays = await new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
  return {...view, ct, overlays: new Uint8Array(overlays)};
}

function loadView(item) {
  if (!views.has(item)) {
    const script = Object.assign(document.createElement("script"), {src: `${urlOf(item.view)}?${item.mask_id}`});
    const loaded = new Promise((onload, onerror) => Object.assign(script, {onload, onerror}));
    views.set(item, loaded.then(() => unpack(arrived.get(script))).catch(() => null).finally(() => { arrived.delete(script); script.remove(); }));
    document.head.append(script);
    if (views.size > KEPT_VIEWS) views.delete(views.keys().next().value);
  }
  return views.get(item);
}

function windowTable([hu, grey]) {
  const [low, high] = layers.soft ? [-160, 240] : [-1100, 200];
  return Uint8ClampedArray.from({length: 256}, (_, value) => {
    const n = value < grey[1] ? 0 : 1;
    return (hu[n] + (value - grey[n]) / (grey[n + 1] - grey[n]) * (hu[n + 1] - hu[n]) - low) / (high - low) * 255;
  });
}

// A plane's rows and columns, as axes of the volume. The head is at the top.
const planeAxes = axis => [[1, 2], [0, 2], [0, 1]][axis];

function drawPlane(canvas, axis) {
  const {view, at} = current, [down, across] = planeAxes(axis), rows = view.shape[down], columns = view.shape[across];
  const strides = [view.shape[1] * view.shape[2], view.shape[2], 1], grey = windowTable(view.curve);
  const index = (row, column) => at[axis] * strides[axis] + (down ? row : rows - 1 - row) * strides[down] + column * strides[across];
  const side = code => code % 3, finding = code => Math.floor(code / 3) % 5, lobe = code => Math.floor(code / 15) % 6;
  const image = new ImageData(columns, rows);
  for (let row = 0; row < rows; row++) for (let column = 0; column < columns; column++) {
    const voxel = index(row, column), code = view.overlays[voxel], value = grey[view.ct[voxel]], pixel = 4 * (row * columns + column);
    const tint = layers.doubt && code >= 90 ? DOUBT_COLOUR : layers.findings && data.findings[finding(code) - 1]?.colour;
    for (let n = 0; n < 3; n++) image.data[pixel + n] = tint ? 0.65 * value + 0.35 * tint[n] : value;
    image.data[pixel + 3] = 255;
  }
  const small = new OffscreenCanvas(columns, rows);
  small.getContext("2d").putImageData(image, 0, 0);
  const perMm = 720 / Math.max(rows * view.spacing[down], columns * view.spacing[across]);
  const high = perMm * view.spacing[down], wide = perMm * view.spacing[across];
  Object.assign(canvas, {width: Math.round(columns * wide), height: Math.max(Math.round(rows * high), 1)});
  const pen = canvas.getContext("2d");
  pen.drawImage(small, 0, 0, canvas.width, canvas.height);
  for (const [on, valueOf, labels] of [[layers.outline, side, data.lungs], [layers.lobes, lobe, data.lobes]]) {
    const paths = labels.map(() => new Path2D());
    for (let row = 0; on && row < rows - 1; row++) for (let column = 0; column < columns - 1; column++) {
      const here = valueOf(view.overlays[index(row, column)]);
      for (const [dr, dc] of [[1, 0], [0, 1]]) {
        const there = valueOf(view.overlays[index(row + dr, column + dc)]);
        if (here === there || (valueOf === lobe && !(here && there))) continue;
        const path = paths[Math.max(here, there) - 1];
        path.moveTo((column + dc) * wide, (row + dr) * high);
        path.lineTo((column + 1) * wide, (row + 1) * high);
      }
    }
    pen.lineWidth = 1.6;
    paths.forEach((path, n) => { pen.strokeStyle = `rgb(${labels[n].colour})`; pen.stroke(path); });
  }
  // Ticks at the edges show where the other planes lie, and hide nothing.
  const x = (at[across] + 0.5) * wide, y = (down ? at[down] + 0.5 : rows - at[down] - 0.5) * high;
  Object.assign(pen, {fillStyle: "#fff", font: "bold 22px sans-serif", shadowColor: "#000", shadowBlur: 4});
  for (const box of [[x - 1, 0, 2, 14], [x - 1, canvas.height - 14, 2, 14], [0, y - 1, 14, 2], [canvas.width - 14, y - 1, 14, 2]]) pen.fillRect(...box);
  pen.fillText(axis < 2 ? "R" : "A", 8, 26);
  pen.fillText(axis < 2 ? "L" : "P", canvas.width - 24, 26);
}

const canvases = [...document.querySelectorAll(".planes canvas")], sliders = [...document.querySelectorAll(".planes input")];

function drawPlanes() {
  canvases.forEach((canvas, axis) => {
    sliders[axis].disabled = current === null;
    if (!current) return canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
    Object.assign(sliders[axis], {max: current.view.shape[axis] - 1, value: current.at[axis]});
    drawPlane(canvas, axis);
  });
}

function moveTo(axis, slice) {
  current.at[axis] = Math.min(Math.max(Math.floor(slice), 0), current.view.shape[axis] - 1);
}

canvases.forEach((canvas, axis) => {
  sliders[axis].oninput = () => { moveTo(axis, +sliders[axis].value); drawPlanes(); };
  canvas.onwheel = event => {
    if (!current) return;
    event.preventDefault();
    moveTo(axis, current.at[axis] - Math.sign(event.deltaY));
    drawPlanes();
  };
  canvas.onclick = event => {
    if (!current) return;
    const box = canvas.getBoundingClientRect(), scale = Math.min(box.width / canvas.width, box.height / canvas.height);
    const x = 0.5 + (event.offsetX - box.width / 2) / scale / canvas.width, y = 0.5 + (event.offsetY - box.height / 2) / scale / canvas.height;
    const [down, across] = planeAxes(axis);
    moveTo(across, x * current.view.shape[across]);
    moveTo(down, (down ? y : 1 - y) * current.view.shape[down]);
    sliders[axis].focus();
    drawPlanes();
  };
});

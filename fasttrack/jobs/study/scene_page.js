// Drawing a scene. Every place is in the frame's own pixels, whatever size the picture is shown at.
"use strict";

const HINTS = {
  line: "Click both ends of a line, across the way that objects go. Drag any point to move it.",
  zone: "Click each corner of a zone. To finish, click the first one again or press Enter. Esc cancels.",
  ground: "For speeds: click four points on flat ground, in order round the stretch to measure. Then give their distances.",
  box: "Click two opposite corners of a box, to get its text for --keep or --xyxy. It is not saved.",
};
const POINTS_NEEDED = { line: 2, ground: 4, box: 2 };
const HANDLE_PIXELS = 7;

const byId = (id) => document.getElementById(id);
const { scene, frame, file } = JSON.parse(document.body.dataset.given);
const [width, height] = scene.size;
const view = byId("view");
const distances = ["ab", "bc", "cd", "da", "ac"].map(byId);

let shapes = [
  ...scene.lines.map((line) => ({ kind: "line", ...line })),
  ...scene.zones.map((zone) => ({ kind: "zone", ...zone })),
  ...(scene.ground ? [{ kind: "ground", points: scene.ground.points }] : []),
];
let tool, draft = [], dragged = null, isSaved = true;

const ofKind = (kind) => shapes.filter((shape) => shape.kind === kind);
const isNamed = (shape) => shape.kind === "line" || shape.kind === "zone";
const pixel = () => 1 / view.getScreenCTM().a;
const isAt = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) <= HANDLE_PIXELS * pixel();

function placeOf(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(view.getScreenCTM().inverse());
  const within = (value, most) => Math.round(10 * Math.min(Math.max(value, 0), most)) / 10;
  return [within(x, width), within(y, height)];
}

function add(parent, name, attributes = {}, text = "") {
  const child = document.createElementNS(parent.namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) child.setAttribute(key, value);
  child.textContent = text;
  return parent.appendChild(child);
}

function draw() {
  const unit = pixel();
  byId("drawing").replaceChildren();
  for (const { kind, name, points } of [...shapes, { kind: tool, points: draft }]) {
    const group = add(byId("drawing"), "g", { class: kind, "font-size": 15 * unit });
    const label = ([x, y], text) => add(group, "text", { x: x + 10 * unit, y: Math.max(y - 8 * unit, 18 * unit) }, text);
    const [a, b] = points;
    const outline = kind === "box" && b ? [a, [b[0], a[1]], b, [a[0], b[1]]] : points;
    add(group, points === draft ? "polyline" : "polygon", { points: outline.join(" ") });
    for (const [cx, cy] of points) add(group, "circle", { cx, cy, r: HANDLE_PIXELS * unit });
    if (kind === "ground") points.forEach((point, n) => label(point, "ABCD"[n]));
    if (name) label(a, name);
  }
}

function list() {
  byId("shapes").replaceChildren();
  for (const shape of shapes) {
    const row = add(byId("shapes"), "div");
    const field = add(row, "input", { "aria-label": `The ${shape.kind}`, class: `of-${shape.kind}` });
    field.value = shape.kind === "box" ? boxText(shape.points) : shape.name ?? "ground points";
    field.readOnly = !isNamed(shape);
    field.oninput = () => { shape.name = field.value.trim(); changed(); };
    add(row, "button", {}, "Delete").onclick = () => {
      shapes = shapes.filter((other) => other !== shape);
      changed();
      list();
    };
  }
  byId("distances").hidden = !ofKind("ground").length;
  for (const field of distances.slice(2)) field.parentNode.hidden = byId("rectangle").checked;
}

function boxText([a, b]) {
  const corners = [Math.min, Math.max].flatMap((pick) => [pick(a[0], b[0]), pick(a[1], b[1])]);
  return `${corners.map(Math.round)}@${frame}`;
}

function changed() {
  isSaved = false;
  say("");
  draw();
}

function say(text, isFault = false) {
  byId("status").textContent = text;
  byId("status").className = isFault ? "fault" : "";
}

function choose(name) {
  [tool, draft] = [name, []];
  for (const button of document.querySelectorAll("[data-tool]")) button.ariaPressed = button.dataset.tool === name;
  byId("hint").textContent = HINTS[name];
  draw();
}

function finishDraft() {
  const shape = { kind: tool, points: draft };
  if (isNamed(shape)) {
    let number = 1;
    while (shapes.some((other) => other.name === `${tool} ${number}`)) number++;
    shape.name = `${tool} ${number}`;
  }
  shapes = [...shapes.filter((other) => tool !== "ground" || other.kind !== "ground"), shape];
  draft = [];
  changed();
  list();
}

// What stops the scene from being used, if anything.
function fault(metres) {
  const names = shapes.filter(isNamed).map((shape) => shape.name);
  const twice = names.find((name, n) => names.indexOf(name) !== n);
  const [ground] = ofKind("ground");
  if (draft.length) return `Finish the ${tool}, or press Esc.`;
  if (!names.length && !ground) return "Draw a line, a zone or ground points first.";
  if (names.includes("")) return "Give each line and zone a name.";
  if (twice) return `Two are named ${twice}.`;
  if (!ground) return "";
  const turns = ground.points.map(([x, y], n) => {
    const [b, c] = [1, 2].map((ahead) => ground.points[(n + ahead) % 4]);
    return Math.sign((b[0] - x) * (c[1] - b[1]) - (b[1] - y) * (c[0] - b[0]));
  });
  if (Math.abs(turns.reduce((sum, turn) => sum + turn)) < 4) return "Drag A, B, C and D so that they go round in order.";
  return metres.every((length) => length > 0) ? "" : "Give the distances on the ground.";
}

function save() {
  const metres = distances.slice(0, byId("rectangle").checked ? 2 : 5).map((field) => field.valueAsNumber);
  if (fault(metres)) return say(fault(metres), true);
  const [lines, zones] = ["line", "zone"].map((kind) => ofKind(kind).map(({ name, points }) => ({ name, points })));
  const [ground = null] = ofKind("ground").map(({ points }) => ({ points, distances: metres }));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify({ ...scene, lines, zones, ground }) + "\n"]));
  link.download = file;
  link.click();
  isSaved = true;
  say(`Your browser saves it as ${file}, or under a like name if that exists. Pass it to --scene.`);
}

view.onpointerdown = (event) => {
  if (event.button) return;
  const place = placeOf(event);
  document.activeElement.blur();
  dragged = draft.length ? null : shapes.flatMap((shape) => shape.points).find((point) => isAt(point, place));
  if (dragged) return view.setPointerCapture(event.pointerId);
  if (!draft.some((point) => isAt(point, place))) draft.push(place);
  else if (tool === "zone" && draft.length > 2) return finishDraft();
  if (draft.length === POINTS_NEEDED[tool]) finishDraft();
  draw();
};
view.onpointermove = (event) => {
  byId("place").textContent = placeOf(event).map(Math.round).join(", ");
  if (dragged) {
    dragged.splice(0, 2, ...placeOf(event));
    changed();
  }
};
view.onpointerup = view.onpointercancel = () => {
  dragged = null;
  list();
};
document.onkeydown = (event) => {
  if (event.key === "Escape") choose(tool);
  if (event.key === "Enter" && tool === "zone" && draft.length > 2) finishDraft();
};
window.onresize = draw;
window.onbeforeunload = (event) => { if (!isSaved && shapes.some((shape) => shape.kind !== "box")) event.preventDefault(); };
for (const button of document.querySelectorAll("[data-tool]")) button.onclick = () => choose(button.dataset.tool);
byId("distances").oninput = () => { changed(); list(); };
byId("save").onclick = save;

view.setAttribute("viewBox", `0 0 ${width} ${height}`);
scene.ground?.distances.forEach((length, n) => { distances[n].value = length; });
byId("rectangle").checked = scene.ground?.distances.length !== 5;
choose("line");
list();

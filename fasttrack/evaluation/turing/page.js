// Plays each clip and notes where the pointer is as each frame leaves the screen.

// Decoded frames held ahead: a second of play, and 120 MB at 1080p.
const FRAMES_AHEAD = 15;

const byId = (id) => document.getElementById(id);
const screen = byId("screen");
// In window pixels. Outside the window no event arrives, so the last position stays.
let pointer = null;
let scripted = navigator.webdriver === true;

addEventListener("pointermove", (event) => {
  pointer = [event.clientX, event.clientY];
  scripted ||= !event.isTrusted;
});

function show(id) {
  for (const part of ["welcome", "stage", "questionnaire", "thanks"]) {
    byId(part).hidden = part !== id;
  }
}

function setPhase(phase, hint) {
  byId("stage").dataset.phase = phase;
  byId("hint").textContent = hint;
}

function complain(reason, canRetry = false) {
  byId("problem").hidden = !reason;
  byId("reason").textContent = reason;
  byId("retry").hidden = !canRetry;
}

function next(target, type) {
  return new Promise((resolve) => {
    target.addEventListener(type, resolve, { once: true });
  });
}

/** The server's answer. If it cannot be had, the record is kept until a retry succeeds. */
async function post(action, record) {
  for (;;) {
    let reason = "The server does not answer.";
    try {
      const response = await fetch(action, { method: "POST", body: JSON.stringify(record) });
      const answer = await response.json();
      if (response.status < 500) {
        complain(answer.error ?? "");
        return response.ok ? answer : null;
      }
      reason = answer.error;
    } catch {
      // The reason above stands.
    }
    complain(`Not saved yet. ${reason}`, true);
    await next(byId("retry"), "click");
  }
}

/** The pictures of a clip, which arrives as a length and a JPEG for each frame. */
async function* pictures(clip) {
  const response = await fetch(`frames/${encodeURIComponent(clip.name)}`);
  const reader = response.body.getReader();
  let pending = new Uint8Array(0);
  async function take(count) {
    const bytes = new Uint8Array(count);
    for (let filled = 0; filled < count; ) {
      if (pending.length === 0) {
        const { value, done } = await reader.read();
        if (done) throw new Error(`The frames of ${clip.name} ended early.`);
        pending = value;
      }
      const part = pending.subarray(0, count - filled);
      bytes.set(part, filled);
      filled += part.length;
      pending = pending.subarray(part.length);
    }
    return bytes;
  }
  for (let index = 0; index < clip.frames; index++) {
    const length = new DataView((await take(4)).buffer).getUint32(0);
    yield createImageBitmap(new Blob([await take(length)], { type: "image/jpeg" }));
  }
}

/** A function that gives the next picture, with the ones after it already on their way. */
function readAhead(source) {
  const request = () => {
    const promise = source.next();
    promise.catch(() => {}); // It is reported when its turn comes.
    return promise;
  };
  const queue = Array.from({ length: FRAMES_AHEAD }, request);
  return async () => {
    queue.push(request());
    return (await queue.shift()).value;
  };
}

function draw(picture, index) {
  if (screen.width !== picture.width || screen.height !== picture.height) {
    [screen.width, screen.height] = [picture.width, picture.height];
  }
  screen.getContext("2d").drawImage(picture, 0, 0);
  screen.dataset.frame = index;
  picture.close();
}

/** The pointer in frame pixels. The picture is centred in the canvas, as large as fits. */
function pointerInFrame() {
  const area = screen.getBoundingClientRect();
  const zoom = Math.min(area.width / screen.width, area.height / screen.height);
  return [
    (pointer[0] - area.x - area.width / 2) / zoom + screen.width / 2,
    (pointer[1] - area.y - area.height / 2) / zoom + screen.height / 2,
  ];
}

async function waitOnTarget([x1, y1, x2, y2]) {
  const pen = screen.getContext("2d");
  pen.lineWidth = Math.max(1, screen.width / 400);
  pen.strokeStyle = "#00ff66";
  pen.strokeRect(x1, y1, x2 - x1, y2 - y1);
  setPhase("ready", "Point at the target in the box, then press the space bar.");
  for (;;) {
    if ((await next(window, "keydown")).code !== "Space") continue;
    const [x, y] = pointer ? pointerInFrame() : [NaN, NaN];
    if (x1 <= x && x <= x2 && y1 <= y && y <= y2) return;
    setPhase("ready", "The pointer is not in the box. Move it there, then press the space bar.");
  }
}

/** A click pauses while pauses are left. Leaving the tab always does, and counts as one. */
class Pauses {
  used = 0;
  active = false;
  #listening = new AbortController();

  constructor(allowed) {
    this.allowed = allowed;
    const options = { signal: this.#listening.signal };
    const toggle = () => this.#set(!this.active && this.used < this.allowed);
    addEventListener("pointerdown", toggle, options);
    document.addEventListener("visibilitychange", () => document.hidden && this.#set(true), options);
    this.#set(false);
  }

  #set(active) {
    if (active && !this.active) this.used++;
    this.active = active;
    const left = Math.max(this.allowed - this.used, 0);
    if (active) setPhase("paused", "Paused. Click to go on.");
    else setPhase("playing", `Pauses left: ${left}`);
  }

  close() {
    this.#listening.abort();
  }
}

async function follow(clip, title, session) {
  byId("title").textContent = title;
  setPhase("loading", "Loading…");
  const nextPicture = readAhead(pictures(clip));
  draw(await nextPicture(), 0);
  await waitOnTarget(clip.box);
  const pauses = new Pauses(session.pauses);
  const period = 1000 / session.fps;
  const xy = [];
  let played = 0;
  let due = 0;
  let last = performance.now();
  while (xy.length < clip.frames) {
    const upcoming = xy.length + 1 < clip.frames ? await nextPicture() : null;
    // No frame is skipped or rushed: after a hold-up the clock starts from now.
    due = Math.max(due, played - period / 2) + period;
    do {
      const wasPaused = pauses.active;
      await new Promise(requestAnimationFrame);
      const now = performance.now();
      if (!wasPaused && !pauses.active) played += now - last;
      last = now;
    } while (pauses.active || played < due);
    xy.push(pointerInFrame());
    if (upcoming) draw(upcoming, xy.length);
  }
  pauses.close();
  setPhase("saving", "Saving…");
  return { clip: clip.name, xy, pauses: pauses.used, fps: (1000 * clip.frames) / played, scripted };
}

async function ask(participant, session) {
  for (const [name, [question, choices]] of Object.entries(session.questions)) {
    const field = document.createElement(choices.length ? "select" : "textarea");
    Object.assign(field, { name, required: choices.length > 0, maxLength: session.answerLength });
    if (choices.length) field.append(...["", ...choices].map((choice) => new Option(choice)));
    byId("questions").appendChild(document.createElement("label")).append(question, field);
  }
  show("questionnaire");
  const form = byId("questionnaire");
  do await next(form, "submit");
  while (!(await post("answers", { participant, ...Object.fromEntries(new FormData(form)) })));
}

async function main() {
  let participant, session;
  while (!session) {
    await next(byId("welcome"), "submit");
    participant = byId("code").value.trim().toLowerCase();
    session = await post("session", { participant });
  }
  const finished = session.total - session.clips.length;
  show("stage");
  if (finished === 0) await follow(session.practice, "Practice", session);
  for (const [index, clip] of session.clips.entries()) {
    const title = `Clip ${finished + index + 1} of ${session.total}`;
    if (!(await post("recording", { participant, ...(await follow(clip, title, session)) }))) return;
  }
  if (session.questions) await ask(participant, session);
  show("thanks");
}

addEventListener("submit", (event) => event.preventDefault());
main().catch((error) => complain(`${error.message} Finished clips are saved; reload to go on.`));

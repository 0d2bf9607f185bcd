// Plays each clip and notes where the pointer is as each frame leaves the screen.

import { complain, post, postUntilAnswered, readAhead } from "./connection.js";

// Long enough to read out of the corner of an eye.
const REFUSAL_MILLISECONDS = 2000;

const byId = (id) => document.getElementById(id);
const screen = byId("screen");
// In window pixels. Outside the window no event arrives, so the last position stays.
let pointer = null;
let scripted = navigator.webdriver === true;
// The try at a scored clip that is playing, or finished and not yet saved.
let unsaved = null;
// Whether the questionnaire holds answers that the server lacks.
let hasDraft = false;

addEventListener("pointermove", (event) => {
  pointer = [event.clientX, event.clientY];
  scripted ||= !event.isTrusted;
});

addEventListener("beforeunload", (event) => {
  if (unsaved || hasDraft) event.preventDefault();
});

addEventListener("pagehide", () => {
  if (unsaved) navigator.sendBeacon("try", JSON.stringify(unsaved));
});

function show(id) {
  for (const part of ["welcome", "in-use", "stage", "questionnaire", "thanks"]) {
    byId(part).hidden = part !== id;
  }
}

function setPhase(phase, hint) {
  byId("stage").dataset.phase = phase;
  byId("hint").textContent = hint;
}

function next(target, type) {
  return new Promise((resolve) => {
    target.addEventListener(type, resolve, { once: true });
  });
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
  #refusalTimer = 0;

  constructor(allowed) {
    this.allowed = allowed;
    const options = { signal: this.#listening.signal };
    addEventListener("pointerdown", () => this.#click(), options);
    document.addEventListener("visibilitychange", () => document.hidden && this.#pause(), options);
    this.#play();
  }

  /** Pauses at no cost to the participant. */
  hold() {
    clearTimeout(this.#refusalTimer);
    this.active = true;
    setPhase("paused", "Paused. Click to go on.");
  }

  close() {
    clearTimeout(this.#refusalTimer);
    this.#listening.abort();
  }

  #click() {
    if (this.active) this.#play();
    else if (this.used < this.allowed) this.#pause();
    else this.#refuse();
  }

  #play() {
    this.active = false;
    setPhase("playing", `Pauses left: ${Math.max(this.allowed - this.used, 0)}`);
  }

  #pause() {
    if (!this.active) this.used++;
    this.hold();
  }

  #refuse() {
    setPhase("refused", "No pauses left. The clip goes on.");
    clearTimeout(this.#refusalTimer);
    this.#refusalTimer = setTimeout(() => this.#play(), REFUSAL_MILLISECONDS);
  }
}

/** Plays a clip and returns its recording. `onFrame` gets the number of frames seen, from 0. */
async function follow(clip, title, session, onFrame = () => {}) {
  byId("title").textContent = title;
  setPhase("loading", "Loading…");
  let pauses = null;
  const nextPicture = readAhead(clip, () => pauses?.hold());
  draw(await nextPicture(), 0);
  await waitOnTarget(clip.box);
  pauses = new Pauses(session.pauses);
  const period = 1000 / session.fps;
  const xy = [];
  let played = 0;
  let due = 0;
  let last = performance.now();
  while (xy.length < clip.frames) {
    onFrame(xy.length);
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
  return { xy, pauses: pauses.used, fps: (1000 * clip.frames) / played, scripted };
}

/** Plays a scored clip and saves it. The server hears of the try as soon as it begins. */
async function record(participant, clip, title, session) {
  const attempt = { participant, clip: clip.name, attempt: crypto.randomUUID() };
  const recording = await follow(clip, title, session, (frames) => {
    unsaved = { ...attempt, frames };
    if (frames === 0) postUntilAnswered("try", unsaved);
  });
  const { error } = await postUntilAnswered("recording", { ...attempt, ...recording }, (reason) =>
    complain(`Not saved yet. ${reason} Keep this page open: it tries again by itself.`),
  );
  unsaved = null;
  if (error) throw new Error(`Not saved: ${error}.`);
  complain("");
}

/** Answers outlive a reload in the tab's storage, until the server has them. */
const draftKey = (participant) => `${location.pathname}answers/${participant}`;
const readDraft = (participant) => JSON.parse(sessionStorage.getItem(draftKey(participant)));

async function ask(participant, session) {
  const draft = readDraft(participant) ?? { attempt: crypto.randomUUID() };
  for (const [name, [question, choices]] of Object.entries(session.questions)) {
    const field = document.createElement(choices.length ? "select" : "textarea");
    Object.assign(field, { name, required: choices.length > 0, maxLength: session.answerLength });
    if (choices.length) field.append(...["", ...choices].map((choice) => new Option(choice)));
    field.value = draft[name] ?? "";
    byId("questions").appendChild(document.createElement("label")).append(question, field);
  }
  show("questionnaire");
  const form = byId("questionnaire");
  const answers = () => ({ ...draft, participant, ...Object.fromEntries(new FormData(form)) });
  const keep = () => {
    hasDraft = true;
    sessionStorage.setItem(draftKey(participant), JSON.stringify(answers()));
  };
  for (const type of ["input", "change", "submit"]) form.addEventListener(type, keep);
  for (;;) {
    await next(form, "submit");
    let sent, answer;
    do {
      // What was changed while the server kept us waiting is sent as well.
      sent = answers();
      answer = await post("answers", sent);
    } while (!answer.error && JSON.stringify(sent) !== JSON.stringify(answers()));
    if (!answer.error) return complain("");
    complain(`Not saved. ${answer.error}${answer.canRetry ? " Press Send again." : ""}`);
  }
}

/** Sends the answers that were changed after those that the server has, before a reload. */
async function sendDraft(participant) {
  const draft = readDraft(participant);
  const { error } = draft ? await postUntilAnswered("answers", draft) : {};
  if (error) complain(`Your last changes to the answers were not saved: ${error}.`);
}

/** Whether the person at the screen says that a code which is in use is theirs. */
async function isTheirs(participant, session) {
  const finished = session.total - session.clips.length;
  byId("progress").textContent =
    `The code ${participant} has finished ${finished} of ${session.total} clips. Was that you?`;
  show("in-use");
  return (await next(byId("in-use"), "submit")).submitter.id === "mine";
}

async function signIn() {
  for (;;) {
    show("welcome");
    byId("code").select();
    await next(byId("welcome"), "submit");
    const participant = byId("code").value.trim().toLowerCase();
    const session = await post("session", { participant });
    complain(session.error ?? "");
    if (session.error) continue;
    if (!session.inUse || (await isTheirs(participant, session))) return [participant, session];
  }
}

async function main() {
  const [participant, session] = await signIn();
  const finished = session.total - session.clips.length;
  show("stage");
  if (finished === 0) await follow(session.practice, "Practice", session);
  for (const [index, clip] of session.clips.entries()) {
    await record(participant, clip, `Clip ${finished + index + 1} of ${session.total}`, session);
  }
  await (session.questions ? ask(participant, session) : sendDraft(participant));
  sessionStorage.removeItem(draftKey(participant));
  hasDraft = false;
  show("thanks");
}

addEventListener("submit", (event) => event.preventDefault());
main().catch((error) => complain(`${error.message} Finished clips are saved; reload to go on.`));

// Lanes on one time axis: the events, each label's confidence, the pitch, and the speech with its level.
import { clock, eventName } from "./wording.js";

const LABEL_COLOURS = ["first", "second", "third"];
const MARGIN = { left: 58, right: 8, bottom: 22 };
const EVENT_ROWS = 2, EVENT_ROW_PX = 21, TITLE_PX = 26, SEGMENTS_PX = 20;
const PITCH_HZ = { low: 65, high: 480, ticks: [100, 200, 400] };
const FLOOR_DB = -70;
const TICK_STEPS_S = [0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200];

export const labelColour = (labels, label) => {
  return labels.includes(label) ? LABEL_COLOURS[labels.indexOf(label) % LABEL_COLOURS.length] : "soft";
};

class Pen {
  #colours = {};

  constructor(canvas) {
    ({ clientWidth: this.width, clientHeight: this.height } = this.canvas = canvas);
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    this.context = Object.assign(canvas.getContext("2d"), { font: "12px system-ui, sans-serif", textBaseline: "middle" });
    this.context.scale(devicePixelRatio, devicePixelRatio);
  }

  /** A canvas knows neither variables nor light-dark(), so the style sheet resolves them. */
  #dip(name) {
    if (!this.#colours[name]) {
      this.canvas.style.color = `var(--${name})`;
      this.#colours[name] = getComputedStyle(this.canvas).color;
    }
    return Object.assign(this.context, { fillStyle: this.#colours[name], strokeStyle: this.#colours[name] });
  }

  widthOf(text) {
    return this.context.measureText(text).width;
  }

  text(text, x, y, textAlign, colour = "soft") {
    Object.assign(this.#dip(colour), { textAlign }).fillText(text, x, y);
  }

  line(points, colour, lineWidth = 1, dashes = []) {
    const context = Object.assign(this.#dip(colour), { lineWidth, lineJoin: "round", lineCap: "round" });
    context.setLineDash(dashes);
    context.beginPath();
    for (const point of [points[0], ...points]) context.lineTo(...point);
    context.stroke();
  }

  box(x, y, width, height, colour, radius = 0) {
    this.#dip(colour).beginPath();
    this.context.roundRect(x, y, width, height, radius);
    this.context.fill();
  }
}

/** The stretches of neighbouring frames that pass `test`. */
function runs(frames, test) {
  const found = [];
  frames.forEach((frame, at) => {
    if (!test(frame)) return;
    if (!at || !test(frames[at - 1])) found.push([]);
    found.at(-1).push(frame);
  });
  return found;
}

export function drawChart(canvas, { labels, frames, events, segments }, startS, endS) {
  const pen = new Pen(canvas);
  const right = pen.width - MARGIN.right, bottom = pen.height - MARGIN.bottom;
  const x = (timeS) => MARGIN.left + ((timeS - startS) / (endS - startS)) * (right - MARGIN.left);
  const isShown = ({ time_s }) => time_s >= startS && time_s <= endS;
  const shown = frames.filter(isShown);

  let top = EVENT_ROWS * EVENT_ROW_PX + (segments.length ? SEGMENTS_PX : 0);
  const roomPx = bottom - top - 3 * TITLE_PX;
  const [confidence, pitch, speech] = [["confidence", 0.42], ["pitch", 0.33], ["speech", 0.25]].map(([title, share]) => {
    const titleY = top + TITLE_PX - 10, heightPx = share * roomPx, base = (top += TITLE_PX + heightPx);
    const y = (part) => base - heightPx * Math.min(1, Math.max(0, part));
    const rule = (part, text) => {
      pen.line([[MARGIN.left, y(part)], [right, y(part)]], "line");
      pen.text(text, MARGIN.left - 8, y(part), "right");
    };
    pen.text(title, MARGIN.left, titleY, "left", "text");
    return { y, rule, titleY, afterTitleX: MARGIN.left + pen.widthOf(title) + 16 };
  });

  const stepS = TICK_STEPS_S.find((step) => x(step) - x(0) > 64) ?? TICK_STEPS_S.at(-1);
  for (let tick = Math.ceil(startS / stepS); x(tick * stepS) <= right - 12; tick++) {
    pen.text(clock(tick * stepS, stepS < 1 ? 1 : 0), x(tick * stepS), pen.height - 8, "center");
  }
  drawConfidence(pen, x, confidence, shown, labels);
  drawPitch(pen, x, pitch, shown);
  drawSpeech(pen, x, speech, shown);
  drawEvents(pen, x, bottom, events.filter(isShown), labels);
  drawSegments(pen, x, segments, labels);
}

function drawConfidence(pen, x, lane, frames, labels) {
  for (const part of [0, 0.5, 1]) lane.rule(part, `${100 * part}%`);
  let legendX = lane.afterTitleX;
  labels.forEach((label, index) => {
    const style = [labelColour(labels, label), 2.5, index % 2 ? [5, 5] : []];
    for (const run of runs(frames, (frame) => frame.is_speech)) {
      pen.line(run.map(({ time_s, scores }) => [x(time_s), lane.y(scores[label])]), ...style);
    }
    pen.line([[legendX, lane.titleY], [legendX + 15, lane.titleY]], ...style);
    pen.text(label, legendX + 21, lane.titleY, "left", style[0]);
    legendX += 36 + pen.widthOf(label);
  });
}

function drawPitch(pen, x, lane, frames) {
  const part = (hz) => Math.log(hz / PITCH_HZ.low) / Math.log(PITCH_HZ.high / PITCH_HZ.low);
  for (const hz of PITCH_HZ.ticks) lane.rule(part(hz), `${hz} Hz`);
  for (const { time_s, pitch_hz } of frames.filter((frame) => frame.is_speech && frame.pitch_hz)) {
    pen.box(x(time_s) - 1.5, lane.y(part(pitch_hz)) - 1.5, 3, 3, "third", 1.5);
  }
}

function drawSpeech(pen, x, lane, frames) {
  lane.rule(0, `−${-FLOOR_DB} dB`);
  const widthPx = frames.length > 1 ? (x(frames.at(-1).time_s) - x(frames[0].time_s)) / (frames.length - 1) : 1;
  for (const { time_s, is_speech, level_db } of frames) {
    const top = lane.y(1 - level_db / FLOOR_DB);
    pen.box(x(time_s) - widthPx / 2, top, widthPx > 4 ? widthPx - 1 : widthPx + 0.4, lane.y(0) - top, is_speech ? "soft" : "line");
  }
}

/** Speech has its own lane. A name that fits in no row is left to the list under the chart. */
function drawEvents(pen, x, bottom, events, labels) {
  const freeFromX = Array(EVENT_ROWS).fill(0);
  for (const event of events.filter(({ type }) => !type.startsWith("speech_"))) {
    const colour = event.type === "decision" ? labelColour(labels, event.value) : "event";
    const name = eventName(event), widthPx = pen.widthOf(name) + 12, eventX = x(event.time_s);
    const left = Math.min(eventX - 1, pen.width - widthPx), row = freeFromX.findIndex((free) => free <= left);
    const top = Math.max(0, row) * EVENT_ROW_PX;
    pen.context.globalCompositeOperation = "destination-over";
    pen.line([[eventX, top + 4], [eventX, row < 0 ? top + 14 : bottom]], colour, 1, [2, 3]);
    pen.context.globalCompositeOperation = "source-over";
    if (row < 0) continue;
    pen.box(left, top, widthPx, EVENT_ROW_PX - 3, colour, 4);
    pen.text(name, left + 6, top + 9.5, "left", "card");
    freeFromX[row] = left + widthPx + 2;
  }
}

function drawSegments(pen, x, segments, labels) {
  const top = EVENT_ROWS * EVENT_ROW_PX + 2;
  if (segments.length) pen.text("timeline", MARGIN.left - 8, top + SEGMENTS_PX / 2, "right");
  for (const { start_s, end_s, label, sound } of segments) {
    const isSpeech = label !== "non-speech", name = isSpeech ? label : sound ?? "";
    const widthPx = Math.max(0.5, x(end_s) - x(start_s));
    pen.box(x(start_s), top, widthPx, SEGMENTS_PX, isSpeech ? labelColour(labels, label) : "page");
    if (pen.widthOf(name) + 8 < widthPx) {
      pen.text(name, x(start_s) + widthPx / 2, top + SEGMENTS_PX / 2, "center", isSpeech ? "card" : "soft");
    }
  }
}

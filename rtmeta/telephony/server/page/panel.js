// One channel on the page: its answer in words, its chart and its events.
import { drawChart, labelColour } from "./chart.js";
import { clock, eventName } from "./wording.js";

const MAX_LISTED_EVENTS = 500;
const LIVE_PX_PER_S = 70, MIN_LIVE_S = 5, MAX_LIVE_S = 15;
const SAME_UTTERANCE_S = 1;

const make = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
let panels = [];

export function clearPanels(isKept = () => false) {
  panels = panels.filter(isKept);
  document.getElementById("panels").replaceChildren(...panels.map(({ card }) => card));
}

export class Panel {
  frames = [];
  events = [];
  segments = [];
  hasAnswer = false;
  #isDrawPlanned = false;

  /** With a `durationS` the chart shows all of it, and without one it scrolls. */
  constructor({ labels = [], title = "", durationS = null } = {}) {
    Object.assign(this, { labels, durationS });
    this.card = document.getElementById("panel").content.firstElementChild.cloneNode(true);
    this.#part("h3").textContent = title;
    document.getElementById("panels").append(this.card);
    panels.push(this);
    this.redraw();
  }

  #part(selector) {
    return this.card.querySelector(selector);
  }

  say(verdict, detail = "", label = null) {
    this.hasAnswer = this.labels.includes(label);
    const colour = this.hasAnswer ? labelColour(this.labels, label) : "text";
    Object.assign(this.#part(".verdict"), { textContent: verdict }).style.color = `var(--${colour})`;
    this.#part(".detail").textContent = detail;
  }

  set note(text) {
    this.#part(".note").textContent = text;
  }

  set facts(pairs) {
    this.#part("dl").replaceChildren(...pairs.map(([name, value]) => {
      const pair = make("div");
      pair.append(make("dt", name), make("dd", value));
      return pair;
    }));
  }

  addFrames(frames) {
    const oldestS = this.durationS ? -Infinity : frames.at(-1)?.time_s - MAX_LIVE_S;
    this.frames = this.frames.concat(frames).filter(({ time_s }) => !(time_s < oldestS));
    this.redraw();
  }

  addEvent(event) {
    this.events.push(event);
    const list = this.#part(".events"), item = make("li", eventName(event));
    item.prepend(make("time", clock(event.time_s)));
    if (!this.durationS) list.prepend(item);
    else if (this.events.length <= MAX_LISTED_EVENTS) list.append(item);
    else if (this.events.length === MAX_LISTED_EVENTS + 1) list.append(make("li", "and more: rtmeta events lists all"));
    if (!this.durationS && this.events.length > MAX_LISTED_EVENTS) {
      this.events.shift();
      list.lastChild.remove();
    }
    this.redraw();
  }

  /** The wait for a decision, from the start of the utterance that led to it: an earlier click is no part of that. */
  wait({ time_s: decidedS }) {
    let startS = null;
    for (const { type, time_s } of this.events.filter((event) => event.time_s <= decidedS).reverse()) {
      if (type === "speech_end" && startS !== null && startS - time_s > SAME_UTTERANCE_S) break;
      if (type === "speech_start" || type === "speaker_change") startS = time_s;
      if (type === "speaker_change" || (type === "decision" && time_s < decidedS)) break;
    }
    return startS === null ? "" : `, ${(decidedS - startS).toFixed(2)} s after speech began`;
  }

  redraw() {
    if (this.#isDrawPlanned) return;
    this.#isDrawPlanned = true;
    requestAnimationFrame(() => {
      this.#isDrawPlanned = false;
      const canvas = this.#part("canvas");
      const spanS = this.durationS ?? Math.min(MAX_LIVE_S, Math.max(MIN_LIVE_S, canvas.clientWidth / LIVE_PX_PER_S));
      const endS = this.durationS ?? Math.max(spanS, this.frames.at(-1)?.time_s ?? 0);
      drawChart(canvas, this, endS - spanS, endS);
    });
  }
}

const redrawAll = () => panels.forEach((panel) => panel.redraw());
new ResizeObserver(redrawAll).observe(document.getElementById("panels"));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawAll);

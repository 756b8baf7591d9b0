// A file: each channel's whole result first, and then how it came about.
import { clearPanels, Panel } from "./panel.js";
import { Problem } from "./problem.js";
import { analyze, greet, watch } from "./server.js";
import { clock, factsOf, percent, reasonOf, verdictOf } from "./wording.js";

export async function showRecording({ file, isFolder }, options, signal) {
  if (isFolder) throw new Problem("That is a folder", "Drop one recording at a time.");
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Problem("The browser cannot read this", "It is a folder, or a file that has moved or is locked.");
  });
  new Panel().say("Reading…");
  const labels = await greet();
  const channels = await Promise.race([analyze(file, { ...options, timeline: 1 }, signal), watch(signal)]);
  signal.throwIfAborted();
  clearPanels();
  // A channel that repeats an earlier one has no timeline of its own.
  const distinct = [...channels.entries()].filter(([number, { segments }]) => !number || segments.length);
  for (const [number, channel] of distinct) {
    const title = distinct.length > 1 ? channelName(number, channels.length) : "";
    showChannel(new Panel({ labels, title, durationS: channel.time_s || 1 }), channel);
    if (title) document.getElementById("overview").append(`${title}: ${verdictOf(channel.label).toLowerCase()}.\n`);
  }
}

function channelName(number, count) {
  return `Channel ${number}${count === 2 ? [" (left)", " (right)"][number] : ""}`;
}

function showChannel(panel, channel) {
  const { label, confidence, time_s, speech_s, segments, frames, events } = channel;
  const whole = `${percent(confidence)} sure, on all ${clock(time_s)}, with ${clock(speech_s)} of speech.`;
  panel.say(verdictOf(label), label === "unknown" ? reasonOf(channel) : whole, label);
  panel.facts = factsOf(channel);
  panel.segments = segments;
  panel.addFrames(frames);
  const early = events.find(({ type, value }) => type === "decision" && value !== "unknown");
  for (const event of events) panel.addEvent({ ...event, isEarly: event === early });
  if (early) panel.note = `The early answer, as on a live call: ${early.value}${panel.wait(early)}.`;
}

// The microphone, followed as a call is.
import { Microphone } from "./microphone.js";
import { Panel } from "./panel.js";
import { onAbort } from "./problem.js";
import { greet, openStream, refusal, watch } from "./server.js";
import { factsOf, percent, reasonOf, verdictOf } from "./wording.js";

// A microphone has no telephone's gain control, so the voice may be far quieter than a caller's.
const CALL_OPTIONS = { follow: 1, frames: 1, decide_again: 1, min_level_db: -85, deadline_s: 30 };
const PITCH_FRAMES = 100;

/** Settles when the server has said its last. `stopping` ends the audio, and `signal` ends everything at once. */
export async function showMicrophone(options, stopping, signal) {
  const microphone = new Microphone(AbortSignal.any([stopping.signal, signal]));
  const panel = new Panel();
  panel.say("Starting…", "Allow the microphone if the browser asks.");
  stopping.signal.onabort = () => panel.say("Stopped");
  panel.labels = await greet();
  if (!microphone.signal.aborted) await microphone.open();
  if (microphone.signal.aborted) return;

  const { promise: ended, resolve, reject } = Promise.withResolvers();
  let facts = {}, pitchesHz = [], decided = {}, isKnownVoice = false;
  const addFacts = (more) => (panel.facts = factsOf((facts = { ...facts, ...more })));
  const onMessage = (message) => {
    if (message.error) reject(refusal(message.error));
    else if (message.type === "end") resolve();
    else if (message.type === "frames") showFrames(message.frames);
    else if (message.type === "result") showResult(message);
    else if ("time_s" in message) showEvent(message);
  };
  const showFrames = (frames) => {
    panel.addFrames(frames);
    const voicedHz = frames.filter((frame) => frame.is_speech && frame.pitch_hz).map((frame) => frame.pitch_hz);
    if (!voicedHz.length) return;
    pitchesHz = [...pitchesHz, ...voicedHz].slice(-PITCH_FRAMES);
    addFacts({ pitch_hz: pitchesHz.toSorted((a, b) => a - b)[pitchesHz.length >> 1] });
  };
  const showResult = (result) => {
    addFacts(result);
    if (!panel.hasAnswer) panel.say(verdictOf(result.label), reasonOf(result));
    if (!document.getElementById("keep").checked) stopping.abort();
  };
  const showEvent = (event) => {
    // A new voice is noticed later than its label, and is then decided on again.
    const isRepeat = isKnownVoice && event.type === "decision" && event.value === decided.value;
    if (!isRepeat) panel.addEvent(event);
    if (event.type === "answered_by") addFacts({ answered_by: event.value });
    if (event.type === "speaker_change") isKnownVoice = event.time_s < decided.time_s;
    if (event.type !== "decision") return;
    [decided, isKnownVoice] = [event, false];
    if (isRepeat) return;
    if ("status" in facts) facts = { answered_by: facts.answered_by }; // The result was about an earlier voice.
    pitchesHz = [];
    addFacts({});
    const sure = `${percent(event.confidence)} sure${panel.wait(event)}.`;
    panel.say(verdictOf(event.value), event.value === "unknown" ? reasonOf({ reason: "deadline" }) : sure, event.value);
  };

  const format = { sample_rate: microphone.context.sampleRate, encoding: "f32le" };
  const stream = openStream({ ...format, ...options, ...CALL_OPTIONS }, signal, onMessage);
  const failures = [stream.closed, watch(signal)];
  await Promise.race([stream.opened, ...failures]);
  stopping.signal.onabort = null;
  onAbort(stopping.signal, () => stream.send(JSON.stringify({ type: "stop" })));
  panel.say("Listening…", "Say a few words.");
  await Promise.race([ended, microphone.capture(stream.send), ...failures]);
}

// The microphone, followed as a call is.
import { Microphone } from "./microphone.js";
import { Panel } from "./panel.js";
import { onAbort } from "./problem.js";
import { greet, openStream, refusal, watch } from "./server.js";
import { factsOf, percent, reasonOf, verdictOf } from "./wording.js";

// A microphone has no telephone's gain control, so the voice may be far quieter than a caller's.
const CALL_OPTIONS = { follow: 1, frames: 1, decide_again: 1, min_level_db: -85, deadline_s: 30 };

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
  let facts = {};
  const addFacts = (more) => (panel.facts = factsOf((facts = { ...facts, ...more })));
  const onMessage = (message) => {
    if (message.error) reject(refusal(message.error));
    else if (message.type === "end") resolve();
    else if (message.type === "frames") panel.addFrames(message.frames);
    else if (message.type === "result") showResult(message);
    else if ("time_s" in message) showEvent(message);
  };
  const showResult = (result) => {
    addFacts(result);
    if (!panel.hasAnswer) panel.say(verdictOf(result.label), reasonOf(result));
    if (!document.getElementById("keep").checked) stopping.abort();
  };
  const showEvent = (event) => {
    panel.addEvent(event);
    if (event.type === "answered_by") addFacts({ answered_by: event.value });
    if (event.type !== "decision") return;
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

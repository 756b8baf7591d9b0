// The server's answers, in words.
const REASONS = {
  no_speech: "No speech was heard.",
  faint: "The voice was too quiet. Move closer to the microphone, or turn its level up.",
  deadline: "The voice stayed in doubt.",
  end: "Too little to go on.",
};
const TONES = { sit: "information tones", fax: "fax", ringback: "ringback" };
export const ANSWERERS = { human: "a person", machine: "a machine", unknown: "cannot tell" };

export const percent = (share) => `${Math.min(99, Math.floor(100 * share))}%`;
export const verdictOf = (label) => (label === "unknown" ? "Cannot tell" : `Sounds ${label}`);
export const reasonOf = ({ reason, answered_by }) => {
  return answered_by === "machine" ? "A machine's voice says nothing of a person." : REASONS[reason] ?? "";
};

export function clock(timeS, digits = 1) {
  const rounded = +timeS.toFixed(digits);
  if (rounded < 60) return `${rounded.toFixed(digits)} s`;
  const [hours, minutes, seconds] = [rounded / 3600, (rounded / 60) % 60, rounded % 60].map(Math.floor);
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(seconds)}`;
}

export function eventName({ type, value, isEarly }) {
  if (isEarly) return `early answer: ${value}`;
  if (type === "decision") return verdictOf(value).toLowerCase();
  if (type === "dtmf") return `key ${value}`;
  if (type === "tone") return TONES[value] ?? `${value} tone`;
  if (type === "answered_by") return `answered by: ${ANSWERERS[value]}`;
  return type === "speaker_change" ? "new voice" : type.replace("_", " ");
}

/** A result's further models and measures, as pairs of a name and a value. */
export function factsOf({ other_models = {}, answered_by, pitch_hz, level_db, snr_db }) {
  const measure = (value, unit) => value != null && `${Math.round(value)} ${unit}`.replace("-", "−");
  return [
    ...Object.entries(other_models).map(([name, { label, confidence }]) => {
      return [name, label === "unknown" ? "cannot tell" : `${label}, ${percent(confidence)}`];
    }),
    ["answered by", ANSWERERS[answered_by]],
    ["pitch", measure(pitch_hz, "Hz")],
    ["level", measure(level_db, "dBFS")],
    ["SNR", measure(snr_db, "dB")],
  ].filter(([, value]) => value);
}

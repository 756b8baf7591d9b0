import { onAbort, Problem } from "./problem.js";

const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const PATIENCE_MS = 4000;
const MONO = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
const CAUSES = {
  NotAllowedError: "Allow this page to use it, then press Listen.",
  NotFoundError: "The browser finds none.",
  NotReadableError: "Another program may be using it.",
};

/** Make it during the press itself, or phones keep it silent. It is let go when `signal` fires. */
export class Microphone {
  constructor(signal) {
    if (!navigator.mediaDevices) {
      throw new Problem("The microphone is not available", "Browsers give it only to localhost and https pages.");
    }
    this.signal = signal;
    this.context = new AudioContext();
    onAbort(signal, () => this.context.close());
  }

  async open() {
    await this.context.audioWorklet.addModule("capture.js");
    this.stream = await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED }).catch((error) => {
      throw new Problem("The microphone is not available", CAUSES[error.name] ?? error.message);
    });
    onAbort(this.signal, () => this.stream.getTracks().forEach((track) => track.stop()));
  }

  /** Call `onPacket` with each 20 ms of samples. The promise only ever rejects, when no more will come. */
  capture(onPacket) {
    if (this.signal.aborted) return new Promise(() => {});
    const capture = new AudioWorkletNode(this.context, "capture", MONO);
    let hasDelivered = false;
    capture.port.onmessage = ({ data }) => {
      hasDelivered = true;
      if (!this.signal.aborted) onPacket(data);
    };
    this.context.createMediaStreamSource(this.stream).connect(capture);
    return new Promise((_, reject) => {
      const lose = (advice) => reject(new Problem("The microphone was lost", advice));
      this.stream.getAudioTracks()[0].onended = () => lose("It was unplugged, or this page may no longer use it.");
      const checks = setInterval(() => {
        if (!hasDelivered) lose("The browser passes on no sound. Check its audio devices.");
        hasDelivered = false;
      }, PATIENCE_MS);
      onAbort(this.signal, () => clearInterval(checks));
    });
  }
}

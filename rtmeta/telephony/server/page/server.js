// Requests to the server, and the true cause when one fails. Addresses are relative, for a proxy that adds a path.
import { onAbort, Problem } from "./problem.js";

const PATIENCE_MS = 6000;
const WATCH_EVERY_MS = 1000;

export class TokenProblem extends Problem {}

const token = () => document.getElementById("token").value.trim();
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
export const refusal = (cause) => new Problem("The server cannot listen", sentence(cause));

async function send(path, options) {
  try {
    return await fetch(path, { ...options, headers: { Authorization: `Bearer ${encodeURI(token())}` } });
  } catch (error) {
    if (error.name === "TimeoutError") throw new Problem("The server does not answer", "It may be frozen or overloaded.");
    throw new Problem("The server cannot be reached", "It has stopped, or the network is down.");
  }
}

async function problemOf(reply) {
  if (reply.status === 401) {
    return token()
      ? new TokenProblem("That token is wrong", "Check it, and enter it again.")
      : new TokenProblem("This server needs its token", "Enter it above.");
  }
  const { error, status } = await reply.json().catch(() => ({})); // A proxy's own pages are not JSON.
  if (status === "draining") return refusal("the server is shutting down");
  if (reply.status === 413) {
    return new Problem("The file is too large", sentence(error ?? "the proxy in front of the server refused it (HTTP 413)"));
  }
  if (error) return new Problem(reply.status === 400 ? "The file cannot be analysed" : "The server refused", sentence(error));
  return new Problem("The server cannot be reached", `The proxy in front of it answered HTTP ${reply.status}.`);
}

async function request(path, options = { signal: AbortSignal.timeout(PATIENCE_MS) }) {
  const reply = await send(path, options);
  if (!reply.ok) throw await problemOf(reply);
  return reply;
}

/** The first model's labels. Asked first, since neither a refused WebSocket nor a refused upload would say why. */
export async function greet() {
  const { models } = await (await request("health")).json();
  await request("calls/-?format=text");
  return Object.values(models)[0];
}

/** Ask until `signal` fires, and throw once the server is gone: a frozen one closes no connection. */
export async function watch(signal) {
  while (!signal.aborted) {
    const reply = await send("health", { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!reply.ok && reply.status !== 503) throw await problemOf(reply); // A draining server finishes its calls.
    await new Promise((resolve) => setTimeout(resolve, WATCH_EVERY_MS));
  }
}

export async function analyze(file, options, signal) {
  const body = new FormData();
  body.append("file", file);
  const reply = await send(`analyze?${new URLSearchParams(options)}`, { method: "POST", body, signal }).catch(async () => {
    await request("health");
    throw new Problem("The upload was cut off", "The file may be larger than the server or its proxy accepts.");
  });
  if (!reply.ok) throw await problemOf(reply);
  return (await reply.json()).channels;
}

/** A WebSocket to /stream, which is closed when `signal` fires. `closed` always rejects, with the likeliest cause. */
export function openStream(options, signal, onMessage) {
  const address = new URL("stream", location.href.replace(/^http/, "ws"));
  address.search = new URLSearchParams({ ...options, token: token() });
  const socket = new WebSocket(address);
  let wasOpen = false;
  socket.onmessage = ({ data }) => signal.aborted || onMessage(JSON.parse(data));
  onAbort(signal, () => socket.close());
  const opened = new Promise((resolve) => (socket.onopen = resolve)).then(() => (wasOpen = true));
  const closed = new Promise((resolve) => (socket.onclose = resolve)).then(async () => {
    if (!signal.aborted) await request("health");
    throw wasOpen
      ? new Problem("The connection was lost", "Press Listen to start again.")
      : new Problem("The audio connection was refused", "The server is full, or a proxy does not pass WebSockets on.");
  });
  return { opened, closed, send: (data) => socket.readyState === WebSocket.OPEN && socket.send(data) };
}

// The controls. One job runs at a time, and its failure is shown under a heading of its own.
import { showMicrophone } from "./live.js";
import { clearPanels, Panel } from "./panel.js";
import { showRecording } from "./recording.js";
import { TokenProblem } from "./server.js";

const element = (id) => document.getElementById(id);
let running = new AbortController();
let stopping = null; // set while the microphone is on
let retry = null; // what was asked for when the token was missing

function showProblem(heading, advice) {
  element("problem").hidden = !heading;
  element("problem").querySelector(".verdict").textContent = heading;
  element("problem").querySelector(".detail").textContent = advice;
}

async function run(source, job) {
  running.abort();
  const own = (running = new AbortController());
  showProblem("", "");
  clearPanels();
  element("token-form").hidden = true;
  element("source").textContent = source;
  element("overview").textContent = "";
  try {
    await job({ outbound: +element("outbound").checked }, own.signal);
  } catch (error) {
    if (own.signal.aborted) return;
    showProblem(error.heading ?? "Something went wrong", error.message);
    clearPanels((panel) => panel.hasAnswer);
    if (error instanceof TokenProblem) {
      retry = () => run(source, job);
      element("token-form").hidden = false;
      element("token").focus();
      element("token").select();
    }
  } finally {
    own.abort();
  }
}

function listen() {
  run("", (options, signal) => {
    const own = (stopping = new AbortController());
    element("listen").textContent = "Stop";
    for (const ending of [own.signal, signal]) {
      ending.addEventListener("abort", () => {
        if (stopping !== own) return;
        stopping = null;
        element("listen").textContent = "Listen";
      });
    }
    return showMicrophone(options, own, signal);
  });
}

function analyze(file, isFolder = false) {
  run(file.name, (options, signal) => showRecording({ file, isFolder }, options, signal));
}

element("listen").onclick = () => (stopping ? stopping.abort() : listen());
element("token-form").onsubmit = (event) => {
  event.preventDefault();
  retry();
};
element("choose").onclick = () => element("file").click();
element("file").onchange = ({ target }) => {
  if (target.files.length) analyze(target.files[0]);
  target.value = "";
};
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    const item = type === "drop" && [...event.dataTransfer.items].find(({ kind }) => kind === "file");
    if (item) analyze(item.getAsFile(), item.webkitGetAsEntry()?.isDirectory);
  });
}
new Panel().say("Ready", "Press Listen and speak, or drop a recording on the page.");

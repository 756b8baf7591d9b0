/** A failure with a cause that the visitor can act on. */
export class Problem extends Error {
  constructor(heading, advice) {
    super(advice);
    this.heading = heading;
  }
}

/** Run `action` once `signal` has fired, which may be already. */
export function onAbort(signal, action) {
  if (signal.aborted) action();
  else signal.addEventListener("abort", action);
}

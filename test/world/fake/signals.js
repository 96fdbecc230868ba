import { getEventListeners } from "node:events";

/**
 * Node keeps a signal from `AbortSignal.any` for as long as it has a listener, even once it has fired, and through it
 * the whole world that made it. Gives a function that lets go of those made since this was called.
 */
export function trackSignals() {
  const { any } = AbortSignal;
  const made = [];
  AbortSignal.any = (signals) => {
    const signal = any.call(AbortSignal, signals);
    made.push(signal);
    return signal;
  };
  return () => {
    AbortSignal.any = any;
    for (const signal of made) {
      for (const listener of getEventListeners(signal, "abort"))
        signal.removeEventListener("abort", /** @type {any} */ (listener));
    }
  };
}

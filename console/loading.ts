import { useLayoutEffect, useState } from "hono/jsx/dom";
import type { Page } from "../shared/api/route.ts";

export const LIVE_MS = 2000;
export const CALM_MS = 15_000;
const CHANGED = "tollgate-changed";

/** A failed refresh keeps the last value beside its error. */
export interface Loading<Value> {
  value?: Value;
  error?: Error;
}

/** Has all that is on screen load again. */
export const refresh = () => void dispatchEvent(new Event(CHANGED));

/**
 * Loads whenever `inputs` change, and again `everyMs` after each answer while the tab is visible.
 * `load` may `show` a part of its value before it has the whole.
 */
export function useLoad<Value>(
  load: (show: (part: Value) => void, signal: AbortSignal) => Promise<Value>,
  inputs: unknown[],
  everyMs?: number,
): Loading<Value> {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState<Loading<Value> & { key?: string }>({});
  // A plain effect waits for the next frame, and Hono loses its clean-up if the key changes again before then.
  useLayoutEffect(() => {
    let latest = new AbortController();
    let timer: number | undefined;
    const stop = () => {
      latest.abort();
      clearTimeout(timer);
    };
    const run = async () => {
      stop();
      latest = new AbortController();
      const { signal } = latest;
      const show = (value: Value) => signal.aborted || setState({ key, value });
      try {
        show(await load(show, signal));
      } catch (error) {
        if (!signal.aborted) setState((last) => ({ ...(last.key === key && last), key, error: error as Error }));
      }
      if (everyMs && !signal.aborted) timer = window.setTimeout(poll, everyMs);
    };
    const poll = () => everyMs && !document.hidden && run();
    void run();
    addEventListener(CHANGED, run);
    document.addEventListener("visibilitychange", poll);
    return () => {
      stop();
      removeEventListener(CHANGED, run);
      document.removeEventListener("visibilitychange", poll);
    };
  }, [key, everyMs]);
  return state.key === key ? state : {};
}

export interface Paging<Item> extends Loading<Page<Item>> {
  back: (() => void) | null;
  forward: (() => void) | null;
}

/** One page at a time, so a list costs the same however long it is. Its place is kept in the history, for Back. */
export function usePages<Item>(
  load: (after: number) => Promise<Page<Item>>,
  inputs: unknown[],
  everyMs?: number,
): Paging<Item> {
  const key = JSON.stringify(inputs);
  const [, redraw] = useState({});
  const cursors: number[] = history.state?.[key] ?? [];
  const goTo = (cursors: number[]) => {
    history.replaceState({ ...history.state, [key]: cursors }, "");
    redraw({});
  };
  const after = cursors.at(-1) ?? 0;
  const loading = useLoad(() => load(after), [key, after], everyMs);
  const next = loading.value?.next ?? null;
  return {
    ...loading,
    back: cursors.length > 0 ? () => goTo(cursors.slice(0, -1)) : null,
    forward: next === null ? null : () => goTo([...cursors, next]),
  };
}

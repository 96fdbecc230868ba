import { useLayoutEffect, useRef } from "hono/jsx/dom";

interface Props {
  value: string;
  type: "text" | "month" | "datetime-local";
  onInput?(event: Event): void;
  [attribute: string]: unknown;
}

/**
 * An input whose value is kept in the address. That lags behind the keys, and a half-typed date has no value at all, so
 * nothing is written into it while it has the focus.
 */
export function Field({ value, ...attributes }: Props) {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    if (input.current && input.current !== document.activeElement) input.current.value = value;
  }, [value]);
  return <input ref={input} {...attributes} />;
}

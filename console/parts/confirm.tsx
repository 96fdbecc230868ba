import type { Child } from "hono/jsx";
import { useEffect, useRef, useState } from "hono/jsx/dom";
import { refresh } from "../loading.ts";
import { Problem, Prose } from "./basics.tsx";

const TOAST_MS = 8000;

interface Props {
  label: string;
  question: string;
  children: Child;
  /** Gives what to tell the operator. `requestId` is the same for each try from one dialog. */
  act(form: FormData, requestId: string): Promise<string>;
}

/** A button that says what it will do, and asks first. The question stays as it was asked, whatever loads meanwhile. */
export function Confirm(props: Props) {
  const [asked, setAsked] = useState<Props | null>(null);
  return (
    <span>
      <button type="button" onClick={() => setAsked(props)}>
        {props.label}
      </button>
      {asked && <Dialog {...asked} onClose={() => setAsked(null)} />}
    </span>
  );
}

function Dialog({ label, question, children, act, onClose }: Props & { onClose(): void }) {
  const dialog = useRef<HTMLDialogElement | null>(null);
  const [requestId] = useState(() => crypto.randomUUID());
  const [attempt, setAttempt] = useState<"none" | "under-way" | Error>("none");
  useEffect(() => {
    dialog.current?.addEventListener("close", onClose);
    dialog.current?.showModal();
  }, []);
  const submit = async (form: FormData) => {
    setAttempt("under-way");
    try {
      announce(await act(form, requestId));
      dialog.current?.close();
      // The button that opened it may be gone after the refresh.
      document.querySelector("main")?.focus({ preventScroll: true });
      refresh();
    } catch (error) {
      setAttempt(error as Error);
    }
  };
  return (
    <dialog ref={dialog} aria-label={question}>
      <form class="stack" onSubmit={submitting(submit)}>
        <h2>{question}</h2>
        {children}
        {attempt instanceof Error && (
          <Problem>
            <Prose text={attempt.message} />
          </Problem>
        )}
        <div class="row end">
          <button type="button" onClick={() => dialog.current?.close()}>
            Not now
          </button>
          <button type="submit" class="primary" disabled={attempt === "under-way"}>
            {label}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export const submitting = (handle: (data: FormData, form: HTMLFormElement) => unknown) => (event: Event) => {
  event.preventDefault();
  const form = event.target as HTMLFormElement;
  handle(new FormData(form), form);
};

function announce(text: string): void {
  const toast = Object.assign(document.createElement("p"), { textContent: text });
  document.getElementById("toasts")?.replaceChildren(toast);
  setTimeout(() => toast.remove(), TOAST_MS);
}

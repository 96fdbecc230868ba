import { useRef, useState } from "hono/jsx/dom";
import { tenantLink } from "../address.ts";
import { type Answer, answerTo, chatWith, excessIn, followRerun, type Question } from "../chats.ts";
import { CALM_MS, useLoad } from "../loading.ts";
import { Badge, Empty, Explanation, Loaded, Problem } from "../parts/basics.tsx";
import { submitting } from "../parts/confirm.tsx";
import { useSession } from "../session.ts";
import { DECISIONS, WriteShown } from "./approvals.tsx";

export function Playground({ tenant, isHeld }: { tenant: string; isHeld: boolean }) {
  const { chats } = useSession();
  const [, redraw] = useState({});
  const { thread, questions } = chatWith(chats, tenant);
  const [attached, setAttached] = useState<File[]>([]);
  const picker = useRef<HTMLInputElement>(null);
  const excess = excessIn(attached);
  const attach = (files: FileList | null | undefined) => setAttached([...attached, ...(files ?? [])]);
  const choose = ({ target }: Event) => {
    const input = target as HTMLInputElement;
    attach(input.files);
    input.value = "";
  };
  // Text that is copied from an office program comes with a picture of itself.
  const paste = ({ clipboardData }: ClipboardEvent) =>
    clipboardData?.getData("text/plain") || attach(clipboardData?.files);
  const send = (text: string, files: File[] = []) => {
    if (text || files.length > 0) questions.push({ request_id: crypto.randomUUID(), thread, text, files });
    redraw({});
  };
  const ask = (data: FormData, form: HTMLFormElement) => {
    if (excess) return;
    form.reset();
    setAttached([]);
    send(String(data.get("text")).trim(), attached);
  };
  const startAgain = () => {
    chats.delete(tenant);
    redraw({});
  };
  return (
    <div class="stack playground">
      <div class="following">
        <div class="stack" role="log">
          {questions.length === 0 && (
            <Empty title={`Talk to ${tenant}`}>Each question is a real turn, and is paid for from its budget.</Empty>
          )}
          {questions.map((question) => (
            <Exchange
              key={question.request_id}
              tenant={tenant}
              question={question}
              onRetry={question === questions.at(-1) ? () => send("/retry") : null}
              onDecide={send}
            />
          ))}
        </div>
      </div>
      <div>
        {isHeld && (
          <Explanation
            tone="warn"
            text={`${tenant} is paused, so a question waits until you resume it under Lifecycle.`}
          />
        )}
      </div>
      <form class="stack" onSubmit={submitting(ask)}>
        <textarea
          name="text"
          rows={3}
          aria-label="Question"
          placeholder="Ask a question"
          required={attached.length === 0}
          onKeyDown={sendOnEnter}
          onPaste={paste}
        />
        {attached.length > 0 && (
          <div class="row">
            {attached.map((file) => (
              <button
                type="button"
                class="aside"
                aria-label={`Remove ${file.name}`}
                onClick={() => setAttached(attached.filter((other) => other !== file))}
              >
                {file.name} ×
              </button>
            ))}
            {excess && <span role="alert">{excess}</span>}
          </div>
        )}
        <div class="row">
          <span class="quiet wide">Enter sends. Shift+Enter starts a new line.</span>
          <input ref={picker} type="file" multiple hidden onChange={choose} />
          <button type="button" class="aside" onClick={() => picker.current?.click()}>
            Attach
          </button>
          <button type="button" onClick={startAgain}>
            New thread
          </button>
          <button type="submit" class="primary">
            Send
          </button>
        </div>
      </form>
    </div>
  );
}

function sendOnEnter(event: KeyboardEvent): void {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  (event.target as HTMLTextAreaElement).form?.requestSubmit();
}

interface ExchangeProps {
  tenant: string;
  question: Question;
  /** Only for the last question, since `/retry` does not say which one it means. */
  onRetry: (() => void) | null;
  onDecide: (command: string) => void;
}

function Exchange({ tenant, question, onRetry, onDecide }: ExchangeProps) {
  const { api, chats } = useSession();
  const [tries, setTries] = useState(0);
  const load = async (showDraft: (text: string) => void, signal: AbortSignal) => {
    await followRerun(api, tenant, question, chatWith(chats, tenant));
    return answerTo(api, tenant, question, showDraft, signal);
  };
  const reply = useLoad<Answer | string>(load, [question.request_id, tries], CALM_MS);
  const sendAgain = () => {
    question.unsent = undefined;
    setTries(tries + 1);
  };
  return (
    <div class="stack">
      <p class="bubble asked">{[...question.files.map(({ name }) => `📎 ${name}`), question.text].join("\n").trim()}</p>
      {question.unsent ? (
        <Problem>
          <span>This was not sent, as far as is known. {question.unsent.message}</span>
          <button type="button" onClick={sendAgain}>
            Send again
          </button>
        </Problem>
      ) : (
        <Loaded
          from={reply}
          show={(shown) =>
            typeof shown === "string" ? (
              <Draft text={shown} />
            ) : (
              <Ending {...{ tenant, onRetry, onDecide }} answer={shown} />
            )
          }
        />
      )}
    </div>
  );
}

/** It is busy, so that a screen reader waits for the ending and does not read each word out again. */
function Draft({ text }: { text: string }) {
  return (
    <div class="bubble draft" aria-busy="true">
      <p>{text}</p>
    </div>
  );
}

function Ending({ tenant, answer, onRetry, onDecide }: Omit<ExchangeProps, "question"> & { answer: Answer }) {
  const { entry, outcome, text, notes, retry, approval, explanation } = answer;
  return (
    <div class="bubble stack">
      {approval && <WriteShown {...approval} />}
      <p>{(approval ? notes : [text, ...notes]).join("\n\n")}</p>
      <Explanation text={explanation} />
      <div class="row">
        <Badge word={outcome} />
        <a href={tenantLink(tenant, "entries", entry)}>Turn #{entry}</a>
        {retry && onRetry && (
          <button type="button" class="aside" onClick={onRetry}>
            Retry
          </button>
        )}
        {approval &&
          DECISIONS.map(({ decision, label }) => (
            <button type="button" onClick={() => onDecide(`/${decision} ${approval.id}`)}>
              {label}
            </button>
          ))}
      </div>
    </div>
  );
}

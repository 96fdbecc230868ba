// How a pull request follows its latest job. Hidden marks in its body record what Tollgate last wrote, so that whatever a
// person has changed since is known, and is kept.

import { digest } from "../util/digest.ts";

/** As a forge has it. The title is without any word that marks a draft. */
export interface PullText {
  title: string;
  body: string;
  draft: boolean;
}

/** What one job has to say. */
export interface PullWording {
  title: string;
  description: string;
  /** Whether the agent wrote those two for the pull request. Otherwise they replace nothing that it wrote earlier. */
  isRequested: boolean;
  /** Such as `Closes #1.` It is written once, since a later job may be started from the pull request itself. */
  link: string;
  status: string;
  /** Null if the job learned nothing that could make a draft ready. */
  draft: boolean | null;
}

/** What the marks and the link may take up. */
export const ROOM_FOR_MARKS = 250;

const SECTION_END = /\n\n<!-- tollgate (description|summary|status) (\d+) (\w+) -->/g;
const STATE = /\n*<!-- tollgate pull (\w+) (draft|ready) -->/;
/** A pull request with no marks has this if we made it a draft. */
const UNMARKED_DRAFT = "**`verify` failed, so this is a draft.**\n\n";

const short = (text: string) => digest(text).slice(0, 8);
const section = (name: string, text: string) => `${text}\n\n<!-- tollgate ${name} ${text.length} ${short(text)} -->`;
const stateMark = (title: string, draft: boolean) => `\n<!-- tollgate pull ${title} ${draft ? "draft" : "ready"} -->`;
const describing = ({ isRequested, description }: PullWording) =>
  section(isRequested ? "description" : "summary", description.trim());

export function firstText(wording: PullWording): PullText {
  const { title, link, status } = wording;
  const draft = wording.draft ?? true;
  const body = [describing(wording), link, section("status", status)].filter(Boolean).join("\n\n");
  return { title, body: body + stateMark(short(title), draft), draft };
}

export function nextText(now: PullText, wording: PullWording, maxBody: number): PullText {
  // A browser saves a form with CRLF.
  const written = now.body.replaceAll("\r\n", "\n");
  const [, ourTitle = "unknown", state] = STATE.exec(written) ?? [];
  const wasOurDraft = state ? state === "draft" : written.startsWith(UNMARKED_DRAFT);
  const isTheirDraft = now.draft && !wasOurDraft;
  const draft = isTheirDraft || (wording.draft ?? now.draft);
  const takesTitle = wording.isRequested && ourTitle === short(now.title);
  const title = takesTitle ? wording.title : now.title;

  const bare = state ? written.replace(STATE, "") : written.replace(UNMARKED_DRAFT, "");
  const mark = stateMark(takesTitle ? short(title) : ourTitle, draft && !isTheirDraft);
  const status = section("status", wording.status);
  const reported = replaced(bare, ["status"], status) ?? `${bare}\n\n${status}`.trimStart();
  const described = replaced(
    reported,
    wording.isRequested ? ["summary", "description"] : ["summary"],
    describing(wording),
  );
  // A person's own words may leave no room for ours.
  const body = [described ?? reported, reported, bare].find((each) => each.length + mark.length <= maxBody);
  return { title, body: body === undefined ? now.body : body + mark, draft };
}

/** Null unless such a section is there, exactly as we wrote it. */
function replaced(body: string, names: string[], fresh: string): string | null {
  for (const { 0: mark, 1: name = "", 2: length, 3: proof, index } of body.matchAll(SECTION_END)) {
    const start = Math.max(0, index - Number(length));
    if (names.includes(name) && short(body.slice(start, index)) === proof)
      return body.slice(0, start) + fresh + body.slice(index + mark.length);
  }
  return null;
}

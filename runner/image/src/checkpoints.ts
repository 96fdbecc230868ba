// Keeps work that is not on the job's branch at a ref of the job's own, and finds what earlier jobs left at theirs.
// The ref's last commit says why the work is unfinished. Nothing here fails a job.
// If work was set aside, that commit only gathers: its first parent is the work, and each other is a part set aside.

import { posix } from "node:path";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import { git, gitBytes, isAncestor, succeeds } from "./git.ts";
import type { Log } from "./log.ts";
import { aboutEarlierWork } from "./messages.ts";
import type { Snapshot } from "./work-tree.ts";
import { isAboutWorkflows, tryPush, waysToStrip } from "./workflows.ts";

const FETCHED = "refs/tollgate/unfinished";
const GATHERING = "Keep unfinished work, and what was set aside";
const MAX_TOLD = 3;
const KEPT_MS = 14 * 24 * 60 * 60 * 1000;
/** The log holds 200,000 characters that it has yet to send. */
const MAX_PATCH_CHARACTERS = 150_000;

/** The checkout fetches earlier jobs' checkpoints with all else, which spares the agent a wait. */
export const earlierCheckpoints = ({ checkpoint }: JobSpec) => `+${posix.dirname(checkpoint.ref)}/*:${FETCHED}/*`;

export class Checkpoints {
  readonly #spec: JobSpec;
  readonly #log: Log;
  readonly #saveTranscript: () => Promise<void>;
  #earlier: { name: string; atMs: number }[] = [];
  /** What the job's ref holds. */
  #saved: string | null = null;
  /** The CI files whose changes it lacks. */
  leftOut: string[] = [];
  #source: (() => Promise<Snapshot>) | null = null;
  #saving: Promise<unknown> | null = null;

  constructor(spec: JobSpec, log: Log, saveTranscript: () => Promise<void>) {
    this.#spec = spec;
    this.#log = log;
    this.#saveTranscript = saveTranscript;
    setInterval(() => this.#saveMeanwhile(), spec.checkpoint.everySeconds * 1000).unref();
  }

  /** Gives what the agent is to be told. It chooses whether to take the work in, since its task may be another. */
  async findEarlier(): Promise<string[]> {
    const { checkout, mergedTip } = this.#spec;
    try {
      const format = "--format=%(refname:lstrip=3) %(committerdate:unix)";
      const listed = await git("for-each-ref", "--sort=-committerdate", format, FETCHED);
      this.#earlier = [...listed.matchAll(/^(job-\d+) (\d+)$/gm)].map(([, name = "", at]) => ({
        name,
        atMs: Number(at) * 1000,
      }));
      const notes = [];
      for (const { name } of this.#earlier.slice(0, MAX_TOLD)) {
        const ref = `${FETCHED}/${name}`;
        if (mergedTip && (await isHeldBy(ref, mergedTip))) continue;
        this.#log.line(`== An earlier job left unfinished work, at ${this.#onForge(name)}`);
        const setAside = await setAsideIn(ref);
        const work = setAside.length > 0 ? `${ref}^` : ref;
        notes.push(aboutEarlierWork({ ref: work, isOnBranch: await isHeldBy(work, checkout.sha), setAside }));
      }
      return notes;
    } catch (error) {
      this.#log.line(`== Earlier jobs' checkpoints could not be read. ${(error as Error).message}`);
      return [];
    }
  }

  /** Saves what `source` gives, now and then, for as long as `work` takes. */
  async during<T>(work: () => Promise<T>, source: () => Promise<Snapshot>): Promise<T> {
    this.#source = source;
    try {
      return await work();
    } finally {
      this.#source = null;
      await this.#saving;
    }
  }

  async save({ tree, parent, setAside }: Snapshot, why: string): Promise<"saved" | "empty" | "refused"> {
    const { checkpoint, checkout } = this.#spec;
    const content = [tree, parent, ...setAside, why].join(" ");
    if (content === this.#saved) return "saved";
    try {
      const isUnchanged = parent === checkout.sha && tree === (await git("rev-parse", `${parent}^{tree}`));
      if (isUnchanged && setAside.length === 0) return "empty";
      const message = `Keep unfinished work\n\nWhy it was left: ${why}.`;
      this.leftOut = await this.#push(await git("commit-tree", "-p", parent, "-m", message, tree), setAside, message);
      this.#saved = content;
      this.#log.line(`== Saved a checkpoint at ${checkpoint.ref}`);
      return "saved";
    } catch (error) {
      this.#log.line(`== The checkpoint was not saved. ${(error as Error).message}`);
      return "refused";
    }
  }

  /** After a finished job: removes its own checkpoint, and earlier ones that are old or that it has taken in. */
  async clear(): Promise<void> {
    const refs = new Set(this.#saved ? [this.#spec.checkpoint.ref] : []);
    for (const { name, atMs } of this.#earlier) {
      if (Date.now() - atMs > KEPT_MS || (await isHeldBy(`${FETCHED}/${name}`, "HEAD"))) refs.add(this.#onForge(name));
    }
    this.#saved = null;
    if (refs.size === 0) return;
    await git("push", "--quiet", "--delete", "origin", ...refs).catch(({ message }) =>
      this.#log.line(`== A checkpoint was not removed. ${message}`),
    );
  }

  /** The last resort, for work that the forge takes at no ref. False if it is too large. */
  async logPatch({ tree }: Snapshot, base: string | null = null): Promise<boolean> {
    const from = base ?? this.#spec.checkout.sha;
    for (const [flags, caveat] of [
      [["--binary"], ""],
      [[], ", without its binary files"],
    ] as const) {
      const patch = await gitBytes(["diff-tree", "--patch", ...flags, from, tree]).then(String, () => null);
      if (patch === null || patch.length > MAX_PATCH_CHARACTERS) continue;
      await this.#log.drain();
      this.#log.line(`== What was not pushed, as a patch on ${from}${caveat}\n${patch}== End of the patch`);
      return true;
    }
    return false;
  }

  /** Gives the CI files that had to be left out. */
  async #push(work: string, setAside: string[], message: string): Promise<string[]> {
    const { checkpoint, checkout, defaultBranch } = this.#spec;
    const push = async (commits: string[]) => tryPush(await gathered(commits), checkpoint.ref, "--force");
    const error = await push([work, ...setAside]);
    if (!error) return [];
    if (!isAboutWorkflows(error)) throw error;
    for (const strip of waysToStrip(checkout.sha, `refs/remotes/origin/${defaultBranch.name}`)) {
      const parts = [await strip(work, message)];
      for (const commit of setAside) parts.push(await strip(commit));
      if (parts.every(({ isEmpty }) => isEmpty) || (await push(parts.map(({ rest }) => rest)))) continue;
      return [...new Set(parts.flatMap(({ leftOut }) => leftOut))];
    }
    throw error;
  }

  #saveMeanwhile(): void {
    const source = this.#source;
    if (!source || this.#saving) return;
    const work = source().then((snapshot) => this.save(snapshot, "it was cut off while it worked"));
    // A snapshot fails if the agent changes the repository under it. The next one makes up for that.
    this.#saving = Promise.allSettled([work, this.#saveTranscript()]).then(() => {
      this.#saving = null;
    });
  }

  #onForge(name: string): string {
    return `${posix.dirname(this.#spec.checkpoint.ref)}/${name}`;
  }
}

async function gathered([work = "", ...setAside]: string[]): Promise<string> {
  if (setAside.length === 0) return work;
  const parents = [work, ...setAside].flatMap((parent) => ["-p", parent]);
  return git("commit-tree", ...parents, "-m", GATHERING, `${work}^{tree}`);
}

async function setAsideIn(checkpoint: string): Promise<string[]> {
  const [subject, parents = ""] = (await git("log", "-1", "--format=%s%n%P", checkpoint, "--")).split("\n");
  return subject === GATHERING ? parents.split(" ").slice(1) : [];
}

/** A checkpoint's last commit may change nothing, and then the work is its parent. */
async function isHeldBy(checkpoint: string, commit: string): Promise<boolean> {
  const addsNothing = (await git("diff-tree", "--name-only", checkpoint).catch(() => "?")) === "";
  const isMerge = await succeeds("rev-parse", "--verify", `${checkpoint}^2`);
  return isAncestor(addsNothing && !isMerge ? `${checkpoint}^` : checkpoint, commit);
}

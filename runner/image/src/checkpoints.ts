// Keeps work that is not on the job's branch at a ref of the job's own, and finds what earlier jobs left at theirs.
// The ref's last commit says why the work is unfinished. Nothing here fails a job.

import { posix } from "node:path";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import { git, gitBytes, gitOverNetwork, isAncestor, pushCommit } from "./git.ts";
import type { Log } from "./log.ts";
import { aboutEarlierWork } from "./messages.ts";
import type { Snapshot } from "./work-tree.ts";

const FETCHED = "refs/tollgate/unfinished";
const MAX_TOLD = 3;
const KEPT_MS = 14 * 24 * 60 * 60 * 1000;
/** The log holds 200,000 characters that it has yet to send. */
const MAX_PATCH_CHARACTERS = 150_000;

export class Checkpoints {
  readonly #spec: JobSpec;
  readonly #log: Log;
  readonly #saveTranscript: () => Promise<void>;
  #earlier: { name: string; atMs: number }[] = [];
  /** What the job's ref holds. */
  #saved: string | null = null;
  #source: (() => Promise<Snapshot | null>) | null = null;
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
      await gitOverNetwork("fetch", "--quiet", "--no-tags", "origin", `+${this.#onForge("*")}:${FETCHED}/*`);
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
        notes.push(aboutEarlierWork({ ref, isOnBranch: await isHeldBy(ref, checkout.sha) }));
      }
      return notes;
    } catch (error) {
      this.#log.line(`== Earlier jobs' checkpoints could not be read. ${(error as Error).message}`);
      return [];
    }
  }

  /** Saves what `source` gives, now and then, for as long as `work` takes. */
  async during<T>(work: () => Promise<T>, source: () => Promise<Snapshot | null>): Promise<T> {
    this.#source = source;
    try {
      return await work();
    } finally {
      this.#source = null;
      await this.#saving;
    }
  }

  async save({ tree, parent }: Snapshot, why: string): Promise<"saved" | "empty" | "refused"> {
    const { checkpoint, checkout } = this.#spec;
    const content = [tree, parent, why].join(" ");
    if (content === this.#saved) return "saved";
    try {
      if (parent === checkout.sha && tree === (await git("rev-parse", `${parent}^{tree}`))) return "empty";
      const message = `Keep unfinished work\n\nThe job did not finish (${why}).`;
      await pushCommit(await git("commit-tree", "-p", parent, "-m", message, tree), checkpoint.ref, "--force");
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

  #saveMeanwhile(): void {
    const source = this.#source;
    if (!source || this.#saving) return;
    const work = source().then((snapshot) => snapshot && this.save(snapshot, "it was cut off while it worked"));
    // A snapshot fails if the agent changes the repository under it. The next one makes up for that.
    this.#saving = Promise.allSettled([work, this.#saveTranscript()]).then(() => {
      this.#saving = null;
    });
  }

  #onForge(name: string): string {
    return `${posix.dirname(this.#spec.checkpoint.ref)}/${name}`;
  }
}

/** A checkpoint's last commit may change nothing, and then the work is its parent. */
async function isHeldBy(checkpoint: string, commit: string): Promise<boolean> {
  const addsNothing = (await git("diff-tree", "--name-only", checkpoint).catch(() => "?")) === "";
  return isAncestor(addsNothing ? `${checkpoint}^` : checkpoint, commit);
}

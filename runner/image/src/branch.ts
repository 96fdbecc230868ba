import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import { git, gitOverNetwork, succeeds } from "./git.ts";
import { SCRATCH_TREE } from "./paths.ts";

/** How the job's work joins the branch as it now stands. */
interface Landing {
  /** Null if the branch does not exist. */
  tip: string | null;
  /** Has `tip` in its history, so it needs no force. */
  commit: string;
  /** Whether its files hold the job's changes. */
  isApplied: boolean;
  /** For the summary. */
  note?: string;
}

const lines = (text: string) => text.split("\n").filter(Boolean);
const commitsIn = async (...range: string[]) => lines(await git("rev-list", "--reverse", ...range));

/** The job's branch on the forge, to which people and the agent may both have pushed since the checkout. */
export class Branch {
  readonly #name: string;
  readonly #start: string;
  readonly #startedOnBranch: boolean;
  readonly #defaultBranch: string;

  constructor({ branch, checkout, defaultBranch }: JobSpec) {
    this.#name = branch;
    this.#start = checkout.sha;
    this.#startedOnBranch = checkout.ref === `refs/heads/${branch}`;
    this.#defaultBranch = `refs/remotes/origin/${defaultBranch.name}`;
  }

  async hasAgentPushed(): Promise<boolean> {
    return (await this.#agentsPushes()).some((sha) => sha !== this.#start);
  }

  async isPastStart(commit: string): Promise<boolean> {
    return (await commitsIn(commit, `^${this.#start}`)).length > 0;
  }

  /** An agent that ends on the default branch, or on an old commit, has left its commits behind on this one. */
  async returnIfLeft(): Promise<void> {
    if ((await git("branch", "--show-current")) === this.#name) return;
    const madeElsewhere = await commitsIn("HEAD", `^refs/heads/${this.#name}`, `^${this.#defaultBranch}`).catch(
      () => null,
    );
    if (madeElsewhere?.length === 0) await succeeds("switch", this.#name);
  }

  async land(work: string): Promise<Landing> {
    const tip = await this.fetchTip();
    if (!tip || (await this.#fastForwards(tip, work))) return { tip, commit: work, isApplied: true };
    const range = [work, `^${this.#start}`, `^${tip}`];
    const commits = await commitsIn(...range);
    if (commits.length === 0) return { tip, commit: tip, isApplied: true };

    if (tip === this.#start || (await this.#agentsPushes()).includes(tip)) {
      const commit = await joinHistories(tip, work, { filesOf: work }, "Keep the commits that the agent rewrote");
      return { tip, commit, isApplied: true };
    }

    // Replaying a merge, or the default branch's commits, would make copies of other people's work.
    const isPlain = (await commitsIn("--no-merges", ...range, `^${this.#defaultBranch}`)).length === commits.length;
    const commit = await resultOf(
      tip,
      isPlain
        ? ["cherry-pick", "--keep-redundant-commits", "--allow-empty-message", ...commits]
        : ["merge", "--message=Merge the agent's work", work],
    );
    const moved = `Somebody pushed to \`${this.#name}\` while this job ran.`;
    if (commit) return { tip, commit, isApplied: true, note: `${moved} The job's commits are on top of theirs.` };
    return {
      tip,
      commit: await joinHistories(
        tip,
        work,
        { filesOf: tip },
        "Record the agent's conflicting work without applying it",
      ),
      isApplied: false,
      note: `${moved} The two sets of changes conflict, so **the job's changes are not applied**. The files are as that push left them, and the job's commits are in the branch's history. To apply them: \`git cherry-pick ${commits[0]}^..${work}\``,
    };
  }

  async push(commit: string): Promise<void> {
    await gitOverNetwork("push", "--quiet", "--no-follow-tags", "origin", `${commit}:refs/heads/${this.#name}`);
  }

  async fetchTip(): Promise<string | null> {
    const ref = `refs/heads/${this.#name}`;
    const listed = lines(await gitOverNetwork("ls-remote", "origin", ref));
    if (!listed.some((line) => line.endsWith(`\t${ref}`))) return null;
    await gitOverNetwork("fetch", "--quiet", "--no-tags", "origin", `+${ref}:refs/tollgate/tip`);
    return git("rev-parse", "refs/tollgate/tip");
  }

  /** Not if that would put back commits that somebody has taken off the branch. */
  async #fastForwards(tip: string, work: string): Promise<boolean> {
    const isAncestor = (older: string, newer: string) => succeeds("merge-base", "--is-ancestor", older, newer);
    return (await isAncestor(tip, work)) && (!this.#startedOnBranch || (await isAncestor(this.#start, tip)));
  }

  async #agentsPushes(): Promise<string[]> {
    const tracking = `refs/remotes/origin/${this.#name}`;
    const pushes = git("log", "--walk-reflogs", "--grep-reflog=^update by push", "--format=%H", tracking, "--");
    return lines(await pushes.catch(() => ""));
  }
}

/** Runs a command on `tip`, away from whatever `setup` and `verify` left in the work tree. Null if it fails. */
async function resultOf(tip: string, command: string[]): Promise<string | null> {
  await git("worktree", "add", "--quiet", "--detach", SCRATCH_TREE, tip);
  try {
    return (await succeeds("-C", SCRATCH_TREE, ...command)) ? await git("-C", SCRATCH_TREE, "rev-parse", "HEAD") : null;
  } finally {
    await git("worktree", "remove", "--force", SCRATCH_TREE);
  }
}

function joinHistories(tip: string, work: string, { filesOf }: { filesOf: string }, message: string): Promise<string> {
  return git("commit-tree", "-p", tip, "-p", work, "-m", message, `${filesOf}^{tree}`);
}

import type { JobResult, JobSpec } from "../../../shared/jobs/protocol.ts";
import { git, gitList, gitOverNetwork, gitWithIndex, isAncestor, pushCommit, succeeds } from "./git.ts";
import { clip } from "./log.ts";
import { SCRATCH_INDEX, SCRATCH_TREE } from "./paths.ts";

/** How the job's work joins the branch as it now stands. */
interface Landing {
  /** Null if the branch does not exist. */
  tip: string | null;
  /** Has `tip` in its history, so it needs no force, unless `tip` has been merged. */
  commit: string;
  /** Whether its files hold the job's changes. */
  isApplied: boolean;
  /** For the summary. */
  note?: string;
}

const WORKFLOWS = ".github/workflows";
/** GitHub's words for a token that may not change CI, and for a check of that which timed out. */
const NO_WORKFLOWS = /refusing to allow .* workflow|Unable to determine if workflow/;
const CHECK_TIMED_OUT = /Unable to determine if workflow/;
const CHECK_ATTEMPTS = 3;

const lines = (text: string) => text.split("\n").filter(Boolean);
const commitsIn = async (...range: string[]) => lines(await git("rev-list", "--reverse", ...range));

/** The job's branch on the forge, to which people and the agent may both have pushed since the checkout. */
export class Branch {
  readonly #name: string;
  readonly #start: string;
  readonly #startedOnBranch: boolean;
  readonly #defaultBranch: string;
  readonly #mergedTip: string | null;
  readonly #hasReadyPull: boolean;
  /** The last commit that `push` put on the branch. */
  pushed: string | null = null;

  constructor({ branch, checkout, defaultBranch, mergedTip, hasReadyPull }: JobSpec) {
    this.#mergedTip = mergedTip;
    this.#hasReadyPull = hasReadyPull;
    this.#name = branch;
    this.#start = checkout.sha;
    this.#startedOnBranch = checkout.ref === `refs/heads/${branch}`;
    this.#defaultBranch = `refs/remotes/origin/${defaultBranch.name}`;
  }

  /** The pre-push hook reads this. What the agent pushes itself may be half of the work, or build on merged commits. */
  async guardAgentsPushes(): Promise<void> {
    if (this.#hasReadyPull || this.#mergedTip) await git("config", "tollgate.pushAtEnd", "true");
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
    if (!tip || tip === this.#mergedTip || (await this.#fastForwards(tip, work)))
      return { tip, commit: work, isApplied: true };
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

  /** If the forge will not take the CI files, the rest is pushed without them. */
  async push(commit: string, tip: string | null): Promise<Pick<JobResult, "pushRejected" | "leftOut">> {
    const error = await this.#tryPush(commit, tip);
    if (!error) return {};
    if (!NO_WORKFLOWS.test(error.message)) throw error;

    // One new commit, since the forge looks at each. It keeps a merge of the default branch as a merge.
    const base = tip && tip !== this.#mergedTip ? tip : this.#start;
    const merged = await git("merge-base", commit, this.#defaultBranch).catch(() => base);
    const parents = (await isAncestor(merged, base)) ? [base] : [base, merged];
    const message = await git("log", "--reverse", "--format=%B", commit, "--not", ...parents);
    // A branch whose CI files merely differ from the default branch's can be rejected too.
    for (const source of [parents.at(-1) ?? base, this.#defaultBranch]) {
      const tree = await withWorkflowsOf(source, commit);
      const leftOut = await gitList("diff-tree", "-r", "-z", "--name-only", tree, commit);
      if (leftOut.length === 0 || tree === (await git("rev-parse", `${base}^{tree}`))) continue;
      const rest = await git("commit-tree", ...parents.flatMap((parent) => ["-p", parent]), "-m", message, tree);
      if (!(await this.#tryPush(rest, tip))) return { pushRejected: rejectionIn(error), leftOut };
    }
    throw error;
  }

  async #tryPush(commit: string, tip: string | null): Promise<Error | null> {
    const ref = `refs/heads/${this.#name}`;
    const flags = tip && tip === this.#mergedTip ? [`--force-with-lease=${ref}:${tip}`] : [];
    for (let attempt = 1; ; attempt++) {
      try {
        await pushCommit(commit, ref, ...flags);
        this.pushed = commit;
        return null;
      } catch (error) {
        if (attempt === CHECK_ATTEMPTS || !CHECK_TIMED_OUT.test((error as Error).message)) return error as Error;
      }
    }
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
    return (await isAncestor(tip, work)) && (!this.#startedOnBranch || (await isAncestor(this.#start, tip)));
  }

  async #agentsPushes(): Promise<string[]> {
    const tracking = `refs/remotes/origin/${this.#name}`;
    const pushes = git("log", "--walk-reflogs", "--grep-reflog=^update by push", "--format=%H", tracking, "--");
    return lines(await pushes.catch(() => ""));
  }
}

/** What the forge or the broker said, if the error is a push that one of them turned down. */
export function rejectionIn({ message }: Error): string | undefined {
  if (!/^git push failed: .*(\[remote rejected\]|error: 403)/s.test(message)) return undefined;
  const said = [...message.matchAll(/remote: +(\S.*)|\[remote rejected\].*? \((.*)\)/g)];
  return clip(said.map(([, line, reason]) => (line ?? reason)?.trim()).join("\n") || message, 1000);
}

async function withWorkflowsOf(source: string, commit: string): Promise<string> {
  const scratch = gitWithIndex(SCRATCH_INDEX);
  await scratch(["read-tree", commit]);
  await scratch(["reset", "--quiet", source, "--", WORKFLOWS]);
  return scratch(["write-tree"]);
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

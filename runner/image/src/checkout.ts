import { appendFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import type { Broker } from "./broker.ts";
import { earlierCheckpoints } from "./checkpoints.ts";
import { git, gitOverNetwork } from "./git.ts";
import { LFS_SETTINGS, lfsSettingsOfClone, pullLfsFiles } from "./lfs.ts";
import { BASE_REF, HOOK_SETTINGS, WORKSPACE } from "./paths.ts";
import { checkOutSubmodules, submodulePaths } from "./submodules.ts";
import { extractTrustedFiles } from "./trusted-files.ts";

const SECRETS_NOTES = {
  given: "The verify command runs in another container, with secrets that are not set in this one.",
  withheld: "The verify command runs without its secrets, because this is a fork's pull request.",
};
const SHA256_DIGITS = 64;
/** Builds take their version from `git describe`. */
const TAGS = "+refs/tags/*:refs/tags/*";

const userSettings = () => join(homedir(), ".gitconfig");

export async function createRepository(url: string): Promise<void> {
  const settings = [
    "[user]\nname = Tollgate\nemail = tollgate@noreply.invalid",
    `[safe]\ndirectory = ${WORKSPACE}`,
    "[fetch]\nrecurseSubmodules = false",
    LFS_SETTINGS,
  ];
  mkdirSync(homedir(), { recursive: true });
  writeFileSync(userSettings(), `${settings.join("\n")}\n`);
  process.env.GIT_TERMINAL_PROMPT = "0";
  await initialise(url, "sha1");
  // The environment outranks the clone's own settings, where tools such as husky name their hooks.
  Object.assign(process.env, {
    GIT_CONFIG_COUNT: "1",
    GIT_CONFIG_KEY_0: `includeIf.gitdir:${WORKSPACE}/.git.path`,
    GIT_CONFIG_VALUE_0: HOOK_SETTINGS,
  });
}

export function giveGitToken({ url, token }: Broker): void {
  appendFileSync(userSettings(), `[http "${url}/git"]\nextraHeader = Authorization: Bearer ${token}\n`);
}

async function initialise(url: string, objectFormat: "sha1" | "sha256"): Promise<void> {
  rmSync(join(WORKSPACE, ".git"), { recursive: true, force: true });
  await git("init", "--quiet", `--object-format=${objectFormat}`);
  const settings = [
    // What `git push` and `--force-with-lease` expect of a clone.
    `[remote "origin"]\nurl = ${url}/git\nfetch = +refs/heads/*:refs/remotes/origin/*`,
    "[push]\ndefault = current\nautoSetupRemote = true",
    lfsSettingsOfClone(url),
  ];
  appendFileSync(join(WORKSPACE, ".git/config"), `${settings.join("\n")}\n`);
}

/** The agent loads meanwhile, and no further step starts until it has. So after the fetch there is only one round of them. */
export async function checkOut(spec: JobSpec, broker: Broker): Promise<void> {
  const { defaultBranch, checkout, branch, event } = spec;
  // The repository was made before the job was known, to save time.
  if (checkout.sha.length === SHA256_DIGITS) await initialise(broker.url, "sha256");
  const base = `+refs/heads/${event?.subject.pull?.baseRef ?? defaultBranch.name}:${BASE_REF}`;
  const main = `+refs/heads/${defaultBranch.name}:refs/remotes/origin/${defaultBranch.name}`;
  const refs = [main, base, TAGS, ...(spec.isReadOnly ? [] : [earlierCheckpoints(spec)])];
  await Promise.all([
    // A pull request with conflicts may have no ref. Its commit is then fetched by its name.
    fetchRefs(...refs, `+${checkout.ref}:refs/tollgate/latest`).catch(() => fetchRefs(...refs)),
    git("config", "tollgate.branch", branch),
    setCommitter(spec),
  ]);
  await Promise.all([
    withCommit(checkout.sha, () => git("checkout", "--quiet", "-B", branch, checkout.sha)),
    withCommit(defaultBranch.sha, () => extractTrustedFiles(spec)),
  ]);
}

async function setCommitter({ committer }: JobSpec): Promise<void> {
  for (const [key, value] of Object.entries(committer ?? {})) await git("config", "--global", `user.${key}`, value);
}

/** Adds LFS files and submodules. Gives what the log and the agent must be told of the workspace. */
export async function completeWorkspace({ verifySecrets }: JobSpec, broker: Broker): Promise<string[]> {
  const [aboutLfs, paths] = await Promise.all([pullLfsFiles(), submodulePaths()]);
  const notes = [...aboutLfs, ...(await checkOutSubmodules(broker, paths))];
  return verifySecrets ? [...notes, SECRETS_NOTES[verifySecrets]] : notes;
}

function fetchRefs(...refs: string[]): Promise<string> {
  return gitOverNetwork("fetch", "--quiet", "--no-tags", "origin", ...refs);
}

/** A force push may have left the approved commit on no ref. Whatever replaced it was not approved. */
async function withCommit(sha: string, use: () => Promise<unknown>): Promise<void> {
  await use().catch(async () => {
    await fetchRefs(sha).catch((error) => {
      throw new Error(`Commit ${sha} is no longer in the repository. Start a new job. (${error.message})`);
    });
    await use();
  });
}

/** The pre-push hook reads this. */
export async function forbidPushes(): Promise<void> {
  await git("config", "tollgate.readOnly", "true");
}

import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import type { Broker } from "./broker.ts";
import { git, gitOverNetwork } from "./git.ts";
import { BASE_REF, HOOK_SETTINGS, WORKSPACE } from "./paths.ts";
import { extractTrustedFiles } from "./trusted-files.ts";

export async function createRepository({ url, token }: Broker): Promise<void> {
  const settings = [
    "[user]\nname = Tollgate\nemail = tollgate@noreply.invalid",
    `[safe]\ndirectory = ${WORKSPACE}`,
    `[remote "origin"]\nurl = ${url}/git`,
    `[http "${url}/git"]\nextraHeader = Authorization: Bearer ${token}`,
  ];
  mkdirSync(homedir(), { recursive: true });
  writeFileSync(join(homedir(), ".gitconfig"), `${settings.join("\n")}\n`);
  process.env.GIT_TERMINAL_PROMPT = "0";
  await git("init", "--quiet");
  // What `git push` and `--force-with-lease` expect of a clone.
  appendFileSync(
    join(WORKSPACE, ".git/config"),
    '[remote "origin"]\nfetch = +refs/heads/*:refs/remotes/origin/*\n[push]\ndefault = current\nautoSetupRemote = true\n',
  );
  // The environment outranks the clone's own settings, where tools such as husky name their hooks.
  Object.assign(process.env, {
    GIT_CONFIG_COUNT: "1",
    GIT_CONFIG_KEY_0: `includeIf.gitdir:${WORKSPACE}/.git.path`,
    GIT_CONFIG_VALUE_0: HOOK_SETTINGS,
  });
}

/** pi loads meanwhile, and no further step starts until it has. So after the fetch there is only one round of them. */
export async function checkOut(spec: JobSpec): Promise<void> {
  const { defaultBranch, checkout, branch, event } = spec;
  for (const [key, value] of Object.entries(spec.committer ?? {}))
    await git("config", "--global", `user.${key}`, value);
  const base = `+refs/heads/${event?.subject.pull?.baseRef ?? defaultBranch.name}:${BASE_REF}`;
  const main = `+refs/heads/${defaultBranch.name}:refs/remotes/origin/${defaultBranch.name}`;
  await Promise.all([
    // A pull request with conflicts may have no ref. Its commit is then fetched by its name.
    fetchRefs(main, base, `+${checkout.ref}:refs/tollgate/latest`).catch(() => fetchRefs(main, base)),
    git("config", "tollgate.branch", branch),
  ]);
  await Promise.all([
    withCommit(checkout.sha, () => git("checkout", "--quiet", "-B", branch, checkout.sha)),
    withCommit(defaultBranch.sha, () => extractTrustedFiles(spec)),
  ]);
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

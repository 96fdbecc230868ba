import type { Broker } from "./broker.ts";
import { git, gitList, gitOverNetwork } from "./git.ts";
import { clip } from "./log.ts";

const MAX_SUBMODULES = 100;

/** Each is tried, and the broker decides. Gives a note on each, for the log and the prompt. */
export async function checkOutSubmodules({ url }: Broker, paths: string[]): Promise<string[]> {
  const notes: string[] = [];
  for (const path of paths.slice(0, MAX_SUBMODULES)) {
    const key = await keyOfSubmodule(path);
    const refusal = key ? await checkOutOne(url, key.replace(/path$/, "url"), path) : ".gitmodules does not name it.";
    if (refusal) {
      notes.push(`The submodule ${quoted(path)} is not checked out: ${refusal}`);
      continue;
    }
    notes.push(`The submodule ${quoted(path)} is checked out read-only. Changes inside it are not kept.`);
    for (const nested of await submodulePaths(path))
      notes.push(`The submodule ${quoted(`${path}/${nested}`)} is not checked out: it is inside another submodule.`);
  }
  if (paths.length > MAX_SUBMODULES) notes.push(`Submodules past the first ${MAX_SUBMODULES} are not checked out.`);
  return notes;
}

/** The key in `.gitmodules` that names the path, if one does. */
export async function keyOfSubmodule(path: string): Promise<string | undefined> {
  const entries = gitList("config", "-z", "--file=.gitmodules", "--get-regexp", "^submodule\\..*\\.path$");
  return (await entries.catch(() => [])).find((entry) => entry.endsWith(`\n${path}`))?.split("\n")[0];
}

/** Gives the reason if it is refused. An outage is thrown, since a job without its submodule would be paid for in vain. */
async function checkOutOne(brokerUrl: string, urlKey: string, path: string): Promise<string | null> {
  const remote = `${brokerUrl}/git/submodules/${Buffer.from(path).toString("base64url")}`;
  try {
    await gitOverNetwork("ls-remote", remote, "HEAD");
  } catch (error) {
    const { message } = error as Error;
    if (!/error: 40[34]/.test(message)) throw error;
    return /remote: (.+)/.exec(message)?.[1] ?? "the broker refused it.";
  }
  await git("config", urlKey, remote);
  return gitOverNetwork("submodule", "--quiet", "update", "--init", "--checkout", "--", `:(literal)${path}`).then(
    () => null,
    async (error: Error) => {
      await git("submodule", "deinit", "--force", "--", `:(literal)${path}`).catch(() => {});
      return `its commit could not be fetched. Git said ${quoted(error.message)}`;
    },
  );
}

/**
 * Pathspecs that keep `git add --all` from recording where each submodule happens to stand. That may be a commit that
 * exists only here, or the one from before a merge. A submodule moves only if the agent stages that itself.
 */
export async function exceptSubmodules(): Promise<string[]> {
  return (await submodulePaths()).map((path) => `:(exclude,literal)${path}`);
}

export async function submodulePaths(folder = "."): Promise<string[]> {
  const entries = await gitList("-C", folder, "ls-files", "-z", "--stage");
  return entries.flatMap((entry) => /^160000 \w+ 0\t(.+)$/s.exec(entry)?.[1] ?? []);
}

const quoted = (text: string) => JSON.stringify(clip(text, 300).replace(/[\u0085\u2028\u2029]/g, " "));

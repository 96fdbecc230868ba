import { git, gitList, gitOverNetwork, succeeds } from "./git.ts";

/** For every repository in the container. Only the job's own can download, so the rest keep their pointers. */
export const LFS_SETTINGS =
  '[filter "lfs"]\nclean = git-lfs clean -- %f\nsmudge = git-lfs smudge --skip -- %f\nprocess = git-lfs filter-process --skip';

/** Outranks a `.lfsconfig`. A pointer whose object the job never had must not keep its work from being pushed. */
export const lfsSettingsOfClone = (url: string) =>
  `[lfs]\nurl = ${url}/git/info/lfs\npushurl = ${url}/git/info/lfs\nlocksverify = false\nskipdownloaderrors = true\nallowincompletepush = true`;

/** Replaces pointers with their files, in batches. Gives a note if some stay pointers. */
export async function pullLfsFiles(): Promise<string[]> {
  if ((await gitList("ls-files", "-z", "--", ":(attr:filter=lfs)")).length === 0) return [];
  await git("config", "filter.lfs.smudge", "git-lfs smudge -- %f");
  await git("config", "filter.lfs.process", "git-lfs filter-process");
  if (!(await succeeds("lfs", "version"))) throw new Error("The repository uses Git LFS, and the image lacks git-lfs.");
  return gitOverNetwork("lfs", "pull").then(
    () => [],
    ({ message }: Error) => [
      `Some Git LFS files could not be downloaded, and hold only a pointer. \`git lfs ls-files\` marks them with "-". Git said ${JSON.stringify(message.slice(0, 300).toWellFormed())}`,
    ],
  );
}

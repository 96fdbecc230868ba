import { execFileSync, spawnSync } from "node:child_process";
import { ROOT } from "./cli.js";

/** The commit of each release. Add one when it is made. */
export const RELEASES = ["0a12f68", "4922b13", "e4f814b"];

/** False in a shallow clone. */
export const isInHistory = (commit) => spawnSync("git", ["cat-file", "-e", commit], { cwd: ROOT }).status === 0;

/** Puts a commit's files in `folder`, and gives the folder. */
export function checkOut(commit, folder) {
  const input = execFileSync("git", ["archive", commit], { cwd: ROOT, maxBuffer: 2 ** 30 });
  execFileSync("tar", ["-x", "-C", folder], { input });
  return folder;
}

import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";

const [major, minor] = process.versions.node.split(".").map(Number);

export const NODE_IS_NEW_ENOUGH = major >= 24 || (major === 22 && minor >= 19);

/** Where an installed Tollgate keeps what it makes, since its own folder may not be writable. */
export function userCache() {
  const { XDG_CACHE_HOME = "" } = process.env;
  return join(isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(homedir(), ".cache"), "tollgate");
}

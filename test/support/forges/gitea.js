import { forgejo } from "../../../shared/forges/forgejo/index.ts";
import { startGitea } from "../gitea.js";

export const gitea = { name: "Gitea", wire: forgejo, start: startGitea, blurMs: 2000 };

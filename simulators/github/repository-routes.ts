import { Hono } from "hono";
import type { Check, Permission } from "../forge/types.ts";
import { callerOf, enter, type Site } from "./access.ts";
import { found, refuse } from "./errors.ts";
import * as objects from "./objects.ts";

const LARGEST_INLINE_FILE = 1024 * 1024;
const LEVELS: Record<Permission, string> = {
  none: "none",
  read: "read",
  triage: "read",
  write: "write",
  admin: "admin",
};
const STATES = { pending: "pending", passed: "success", failed: "failure" };

/** A check whose name has a slash, such as `ci/build`, is shown as a commit status, and any other as a check run. */
const isStatus = ({ name }: Check) => name.includes("/");

export function accountRoutes(site: Site): Hono {
  const { model } = site;
  return new Hono()
    .get("/user", (c) => {
      const { account, grant } = callerOf(site, c);
      if (grant) refuse(403, "Resource not accessible by integration");
      return c.json(objects.user(account ?? refuse(401, "Requires authentication")));
    })
    .get("/user/:id", (c) => {
      callerOf(site, c);
      return c.json(objects.owner(found(model.owners.find(({ id }) => String(id) === c.req.param("id")))));
    })
    .get("/users/:login", (c) => {
      callerOf(site, c);
      return c.json(objects.owner(found(model.owner(c.req.param("login")))));
    });
}

export function repositoryRoutes(site: Site): Hono {
  const { model } = site;
  return new Hono()
    .get("/", (c) => c.json(objects.repository(enter(site, c).repo)))
    .get("/collaborators/:login/permission", (c) => {
      const { repo, needs } = enter(site, c);
      needs("metadata", "read", "write");
      const account = model.account(c.req.param("login")) ?? refuse(404, "That is not a user");
      const role = account.isBot ? "none" : model.permission(account, repo);
      return c.json({ permission: LEVELS[role], role_name: role, user: objects.user(account) });
    })
    .get("/branches/:name{.+}", (c) => {
      const { repo, needs } = enter(site, c);
      needs("contents", "read");
      const name = c.req.param("name");
      const renamed = !repo.git.tip(name) && site.renamedBranches.get(name);
      if (renamed) return c.redirect(c.req.url.replace(/(?<=\/branches\/).*/, renamed), 301);
      const enabled = repo.protectedBranches.has(name);
      const guards = { protected: enabled || site.rules.has(name), protection: { enabled } };
      return c.json({ name, commit: { sha: found(repo.git.tip(name)) }, ...guards });
    })
    .get("/rules/branches/:name{.+}", (c) => {
      enter(site, c).needs("metadata", "read");
      return c.json(objects.page(c.req.url, site.rules.get(c.req.param("name")) ?? []).map((type) => ({ type })));
    })
    .get("/contents/:path{.+}", (c) => {
      const { repo, needs } = enter(site, c);
      needs("contents", "read");
      const held = found(repo.git.read(c.req.query("ref") ?? repo.defaultBranch, c.req.param("path")));
      if (held === "directory") return c.json([]);
      const inline = { encoding: "base64", content: held.toString("base64").replace(/.{1,60}/g, "$&\n") };
      const content = held.length > LARGEST_INLINE_FILE ? { encoding: "none", content: "" } : inline;
      return c.json({ type: "file", size: held.length, ...content });
    })
    .get("/commits/:sha/check-runs", (c) => {
      const { repo, needs } = enter(site, c);
      needs("checks", "read");
      const runs = repo.checks.filter((check) => check.sha === c.req.param("sha") && !isStatus(check));
      const check_runs = objects.page(c.req.url, runs).map(({ id, name, state, summary }) => ({
        id,
        name,
        status: state === "pending" ? "in_progress" : "completed",
        conclusion: state === "pending" ? null : STATES[state],
        output: { title: null, summary: summary || null },
      }));
      return c.json({ total_count: runs.length, check_runs });
    })
    .get("/commits/:sha/status", (c) => {
      const { repo, needs } = enter(site, c);
      needs("statuses", "read");
      const all = repo.checks.filter((check) => check.sha === c.req.param("sha") && isStatus(check));
      const statuses = objects
        .page(c.req.url, all)
        .map(({ name, state, summary }) => ({ context: name, state: STATES[state], description: summary || null }));
      return c.json({ total_count: all.length, statuses });
    });
}

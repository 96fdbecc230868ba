import { describe, expect, it } from "vitest";
import { SECOND } from "../world.js";
import { FORGES } from "./forges.js";
import { claim, post, withSite } from "./story.js";

/** The tenant's private repository names a private submodule of each kind. */
function arrange(site) {
  const { model, people, world, tenants } = site;
  const { repo, bot } = tenants.acme;
  repo.isPrivate = true;
  const urls = { away: "https://elsewhere.test/acme/open.git", missing: "../missing" };
  for (const name of ["open", "closed", "foreign"]) {
    const module = model.addRepo(repo.owner, name, { isPrivate: true });
    model.commit(people.owner, module, { "README.md": name });
    module.grants.set(bot, "admin");
    if (name !== "closed") module.grants.set(people.writer, "triage").set(people.colleague, "triage");
    if (name !== "foreign") world.deployment.tenants.acme.rooms.push(`forge-acme:acme/${name}`);
    urls[name] = `../${name}`;
  }
  const sections = Object.entries(urls).map(([path, url]) => `[submodule "${path}"]\npath = ${path}\nurl = ${url}\n`);
  model.commit(people.owner, repo, { ".gitmodules": sections.join("") });
}

describe.each(Object.keys(FORGES))("a job's submodules on %s", (forge) => {
  it("are served only if the default branch, the tenant and the asker all allow it", () =>
    withSite(
      async ({ world, site, ask }) => {
        ask();
        await world.run(10 * SECOND);
        const { token } = await (await world.finish(claim(world))).json();
        const answer = async (path, service = "upload") => {
          const route = `/job/git/submodules/${Buffer.from(path).toString("base64url")}/git-${service}-pack`;
          const response = await world.finish(post(world, token, route, "0000"));
          return response.ok ? "served" : `${response.status} ${await response.text()}`;
        };
        expect(await answer("open")).toBe("served");
        expect(await answer("open", "receive")).toMatch(/^403.*read-only/);
        expect(await answer("closed")).toMatch(/^403.*may not read it/);
        expect(await answer("foreign")).toMatch(/^403.*not one of this tenant's/);
        expect(await answer("missing")).toBe(await answer("foreign"));
        expect(await answer("away")).toMatch(/^403.*not on this forge/);
        expect(await answer("new")).toMatch(/^403.*does not name it/);
        site.tenants.acme.repo.isPrivate = false;
        expect(await answer("open")).toMatch(/^403.*more private/);
      },
      { forge, arrange },
    ));
});

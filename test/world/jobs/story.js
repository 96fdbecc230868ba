import { randomFrom } from "../random.js";
import { SECOND, simulate } from "../world.js";
import { PHRASE } from "./requests.js";
import { startRunner } from "./runner.js";
import { Site, VENUE } from "./site.js";

/** Runs `story` with the tenant acme, whose jobs make two calls of 5 s each and push. */
export function withSite(story, { forge = "github", arrange = (_site) => {}, settings = {} } = {}) {
  const random = randomFrom(1);
  let site;
  function prepare(world) {
    site = new Site(world, { forge, api: "anthropic", turnMs: 5 * SECOND, conducts: ["works"] });
    site.addTenant("acme", settings);
    arrange(site);
  }
  const helpers = {
    ask(changes) {
      const request = site.expect("comment", site.tenants.acme, random, changes);
      request.make(site, request);
      return request;
    },
    cancel(topic) {
      const cancellation = { tenant: site.tenants.acme, deliveries: [] };
      site.act(cancellation, () => site.model.comment(site.people.colleague, topic, `${PHRASE} cancel`));
      return cancellation;
    },
    said: ({ topic }) => topic.comments.filter(({ author }) => author.login.startsWith("bot")).map(({ body }) => body),
    startRunner: () => void startRunner(site, random),
    random,
  };
  return simulate({ tenants: {}, prepare, reuseStorage: true }, (world) => story({ world, site, ...helpers })).finally(
    () => site.stop(),
  );
}

export const post = (world, token, path, body) =>
  fetch(`${world.platform.url}/broker${path}`, { method: "POST", headers: { authorization: `Bearer ${token}` }, body });
export const claim = (world) => post(world, VENUE.token, `/venues/${VENUE.name}/claims`);

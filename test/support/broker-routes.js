import { proxyGit } from "../../workers/broker/git.ts";
import { proxyModel } from "../../workers/broker/model.ts";
import { proxyPackages } from "../../workers/broker/packages.ts";

const PROXIES = { model: proxyModel, git: proxyGit, npm: proxyPackages };

export function route(request, desk, waitUntil) {
  /** @type {any} */
  const [, proxy, path] = new URL(request.url).pathname.match(/^\/broker\/job\/(\w+)(.*)$/);
  return PROXIES[proxy](request, path, desk, waitUntil);
}

/** A Worker whose desk is the test's, reached over HTTP. */
export default {
  fetch(request, { DESK }, context) {
    const call =
      (method) =>
      (...args) =>
        fetch(`${DESK}/${method}`, { method: "POST", body: JSON.stringify(args) }).then((reply) => reply.json());
    return route(request, new Proxy({}, { get: (_, method) => call(method) }), (work) => context.waitUntil(work));
  },
};

import { hash } from "node:crypto";

export const shaOf = (...values) => hash("sha1", JSON.stringify(values));
export const pktLine = (text) => (text.length + 4).toString(16).padStart(4, "0") + text;

/**
 * A repository with no git process behind it. It takes every push, to a protected branch too, so that only the broker
 * stands between a container and any ref.
 */
export class MemoryGit {
  /** Every ref that a push has moved, as `{ ref, pack }`. */
  pushes = [];
  #branches = new Map();
  #commits = new Map();

  branches() {
    return this.#branches;
  }

  tip(branch) {
    return this.#branches.get(branch);
  }

  read(revision, path) {
    const text = this.#commits.get(this.tip(revision) ?? revision)?.[path];
    return text === undefined ? null : Buffer.from(text);
  }

  diff(base, sha) {
    const baseSha = this.tip(base);
    const added = Object.entries(this.#commits.get(sha)).filter(([path]) => !this.read(baseSha, path));
    return { baseSha, files: added.map(([path, text]) => ({ path, hunks: `@@ -0,0 +1 @@\n+${text}` })) };
  }

  commit(_author, files, branch, from = branch) {
    const sha = shaOf(this.tip(from), files);
    this.#commits.set(sha, { ...this.#commits.get(this.tip(from)), ...files });
    this.#branches.set(branch, sha);
    return sha;
  }

  /** Nothing fetches a pull request's ref here. */
  take() {}
  mergeAt() {}

  async serve(request) {
    const { pathname, searchParams } = new URL(request.url);
    const answer = (type, body, moved = []) => {
      const headers = { "content-type": `application/x-${type}` };
      return { response: new Response(body, { headers }), moved };
    };
    if (request.method === "GET") {
      const lines = [...this.#branches].map(([branch, sha]) => pktLine(`${sha} refs/heads/${branch}\n`));
      return answer(`${searchParams.get("service")}-advertisement`, `${lines.join("")}0000`);
    }
    let rest = await request.text();
    if (pathname.endsWith("/git-upload-pack")) return answer("git-upload-pack-result", this.read("main", "README.md"));

    const commands = [];
    while (!rest.startsWith("0000")) {
      const length = Number.parseInt(rest.slice(0, 4), 16);
      commands.push(rest.slice(4, length).split(/[ \0\n]/));
      rest = rest.slice(length);
    }
    const moved = commands.map(([, sha, ref]) => {
      const branch = ref.replace("refs/heads/", "");
      this.pushes.push({ ref, pack: rest.slice(4) });
      this.#commits.set(sha, this.#commits.get(this.tip("main")));
      this.#branches.set(branch, sha);
      return branch;
    });
    const report = ["unpack ok\n", ...commands.map(([, , ref]) => `ok ${ref}\n`)];
    return answer("git-receive-pack-result", `${report.map(pktLine).join("")}0000`, moved);
  }
}

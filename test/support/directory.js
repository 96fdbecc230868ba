import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { stringify } from "smol-toml";
import { ROOT } from "./cli.js";
import { mapValues } from "./map-values.js";

const SECRET_KEYS = new Set([
  "token",
  "webhook_secret",
  "key",
  "credential",
  "append_credential",
  "gate_token",
  "private_key",
  "hook_token",
  "webhook_url",
  "heartbeat_url",
]);

export function guidanceFor(tenant, service = "assistant") {
  const text = `This is the guidance of ${tenant}. Answer briefly, and say when you do not know. `.repeat(7);
  return `<!-- tenant-guidance v1 slug: ${tenant} service: ${service} -->\n\n${text}\n`;
}

/** A deployment directory. Secrets are given as values, and are moved to `env` behind references. */
export class Directory {
  root = mkdtempSync(join(tmpdir(), "tollgate-test-"));
  path = join(this.root, "deployment");
  env = {};
  #variables = new Map();

  constructor(config) {
    this.write(config);
  }

  write({ tenants, files = {}, ...gateway }) {
    rmSync(this.path, { recursive: true, force: true });
    cpSync(join(ROOT, "examples", "starter"), this.path, { recursive: true });
    this.file("tollgate.toml", this.#toml(gateway));
    for (const [name, { guidance, ...settings }] of Object.entries(tenants)) {
      const chat = settings.jobs && !settings.chat ? undefined : { service: "assistant", ...settings.chat };
      this.file(`tenants/${name}/tenant.toml`, this.#toml({ ...settings, chat }));
      if (chat) this.file(`tenants/${name}/guidance.md`, guidance ?? guidanceFor(name, chat.service));
    }
    for (const [name, text] of Object.entries(files)) this.file(name, text);
  }

  file(name, contents) {
    const path = join(this.path, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, contents);
    return path;
  }

  remove() {
    rmSync(this.root, { recursive: true, force: true, maxRetries: 3 });
  }

  #toml(settings) {
    const hide = (value) =>
      typeof value === "string" && !value.startsWith("stored:") ? this.#reference(value) : value;
    const refer = (key, value) => {
      if (key === "secrets" && value) return mapValues(value, hide);
      return SECRET_KEYS.has(key) ? hide(value) : value;
    };
    return stringify(JSON.parse(JSON.stringify(settings, refer)));
  }

  #reference(secret) {
    const name = this.#variables.get(secret) ?? `SECRET_${this.#variables.size}`;
    this.#variables.set(secret, name);
    this.env[name] = secret;
    return `env:${name}`;
  }
}

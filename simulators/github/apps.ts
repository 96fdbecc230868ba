import { createPublicKey, generateKeyPairSync, type KeyObject, randomBytes, verify } from "node:crypto";
import * as z from "zod";
import type { Hook } from "../forge/hooks.ts";
import type { ForgeModel } from "../forge/model.ts";
import type { Account, Owner, Repo } from "../forge/types.ts";
import { parseJson } from "../http.ts";
import { refuse } from "./errors.ts";

const TOKEN_LIFE_MS = 3_600_000;
const LONGEST_JWT_MS = 600_000;

export type Level = "read" | "write";
export const permissions = z.record(z.string(), z.enum(["read", "write"]));
type Permissions = z.output<typeof permissions>;

export interface App {
  id: number;
  slug: string;
  bot: Account;
  /** PKCS#1, as GitHub hands it out. */
  pem: string;
  publicKey: KeyObject;
  permissions: Permissions;
  hook: Hook | null;
}

export interface Installation {
  id: number;
  app: App;
  owner: Owner;
  repos: Repo[] | "all";
  isSuspended: boolean;
}

/** An installation's token. */
export interface Grant {
  token: string;
  installation: Installation;
  /** Null for all of the installation's. */
  repos: Repo[] | null;
  permissions: Permissions;
  /** Until then it is unknown to the servers that check it. */
  knownAtMs: number;
  expiresAtMs: number;
  isRevoked: boolean;
}

export const tokenRequest = z.object({
  repository_ids: z.array(z.int()).optional(),
  repositories: z.array(z.string()).optional(),
  permissions: permissions.optional(),
});

const claims = z.object({ iss: z.union([z.string(), z.int()]), iat: z.int(), exp: z.int() });

export function allows(held: Permissions, name: string, level: Level): boolean {
  return (name === "metadata" && level === "read") || held[name] === "write" || held[name] === level;
}

export function covers({ owner, repos }: Installation, repo: Repo): boolean {
  return repo.owner === owner && (repos === "all" || repos.includes(repo));
}

export class Apps {
  readonly all: App[] = [];
  readonly installations: Installation[] = [];
  /** Every token that was minted. */
  readonly grants: Grant[] = [];
  /** How long a new token is refused. */
  tokenLagMs = 0;
  readonly #model: ForgeModel;

  constructor(model: ForgeModel) {
    this.#model = model;
  }

  create(name: string, permissions: Permissions): App {
    const slug = name.toLowerCase().replace(/[^a-z0-9]+/g, "-");
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    const keys = {
      pem: privateKey.export({ type: "pkcs1", format: "pem" }).toString(),
      publicKey: createPublicKey(privateKey),
    };
    const bot = this.#model.addAccount(`${slug}[bot]`, true);
    const app = { id: this.#model.nextId(), slug, bot, permissions, hook: null, ...keys };
    this.all.push(app);
    return app;
  }

  setHook(app: App, url: string, secret: string): Hook {
    app.hook = this.#model.hooks.add("server", url, secret);
    return app.hook;
  }

  install(app: App, owner: Owner, repos: Installation["repos"] = "all"): Installation {
    const installation = { id: this.#model.nextId(), app, owner, repos, isSuspended: false };
    this.installations.push(installation);
    return installation;
  }

  installationOn(app: App, repo: Repo): Installation | undefined {
    return this.installations.find((installation) => installation.app === app && covers(installation, repo));
  }

  /** The App that signed a JWT which is good now. */
  signerOf(jwt: string): App {
    const [header = "", payload = "", signature = ""] = jwt.split(".");
    const decoded = (part: string) => parseJson(Buffer.from(part, "base64url").toString());
    const said = claims.safeParse(decoded(payload)).data;
    const app = this.all.find(({ id }) => String(id) === String(said?.iss));
    const isSigned =
      app &&
      z.object({ alg: z.literal("RS256") }).safeParse(decoded(header)).success &&
      verify("sha256", Buffer.from(`${header}.${payload}`), app.publicKey, Buffer.from(signature, "base64url"));
    if (!said || !isSigned) refuse(401, "A JSON web token could not be decoded");
    const nowMs = Date.now();
    if (said.iat * 1000 > nowMs || said.exp * 1000 <= nowMs || said.exp * 1000 > nowMs + LONGEST_JWT_MS)
      refuse(401, "The token's times are not valid");
    return app;
  }

  mint(installation: Installation, wanted: z.output<typeof tokenRequest>): Grant {
    if (installation.isSuspended) refuse(403, "This installation has been suspended");
    const held = installation.app.permissions;
    const { repository_ids = [], repositories = [], permissions = held } = wanted;
    if (!Object.entries(permissions).every(([name, level]) => allows(held, name, level)))
      refuse(422, "The permissions requested are not granted to this installation.");
    const named = [
      ...repository_ids.map((id) => this.#model.repos.find((repo) => repo.id === id)),
      ...repositories.map((name) => this.#model.repo(`${installation.owner.name}/${name}`)),
    ].map((repo) =>
      repo && covers(installation, repo) ? repo : refuse(422, "A repository is not accessible to the installation."),
    );
    const token = `ghs_${installation.app.id}_${randomBytes(200).toString("base64url")}`;
    const life = { knownAtMs: Date.now() + this.tokenLagMs, expiresAtMs: Date.now() + TOKEN_LIFE_MS, isRevoked: false };
    const grant = { token, installation, permissions, repos: named.length > 0 ? named : null, ...life };
    this.grants.push(grant);
    return grant;
  }

  grantOf(token: string | undefined): Grant | undefined {
    const isLive = ({ isRevoked, knownAtMs, expiresAtMs }: Grant) =>
      !isRevoked && knownAtMs <= Date.now() && Date.now() < expiresAtMs;
    return this.grants.find((grant) => grant.token === token && isLive(grant));
  }
}

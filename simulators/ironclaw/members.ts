import { hash } from "node:crypto";
import { plainError, webchatError } from "./errors.ts";
import { ToolSettings } from "./tool-settings.ts";
import type { Settings } from "./types.ts";

const TOKEN_LIFETIME_MS = 365 * 24 * 3_600_000;

export const roles = ["owner", "admin", "member"] as const;

export interface User {
  user_id: string;
  status: "active" | "suspended";
  role: (typeof roles)[number];
  created_at: string;
  updated_at: string;
  display_name?: string;
  email?: string;
  created_by?: string;
  metadata?: Record<string, unknown>;
}

export interface Caller {
  userId: string;
  tools: ToolSettings;
}

/** User records and tokens. Authentication never reads the records, so a token outlives its user. */
export class Members {
  readonly users = new Map<string, User>();
  readonly operator: Caller = { userId: "operator", tools: new ToolSettings() };
  readonly #settings: Settings;
  readonly #tokens = new Map<string, Caller & { signedWith: string; expiresAtMs: number }>();
  readonly #appliedWrites = new Set<string>();

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  authenticate(token = ""): Caller {
    const { operatorToken } = this.#settings;
    if (token === operatorToken) return this.operator;
    const member = this.#tokens.get(token);
    if (member?.signedWith === operatorToken && Date.now() < member.expiresAtMs) return member;
    throw plainError(401, "Invalid or missing auth token");
  }

  requireAdmin(caller: Caller): void {
    const user = this.users.get(caller.userId);
    if (caller !== this.operator && (user?.status !== "active" || user.role === "member")) throw webchatError(403);
  }

  mint(fields: Pick<User, "role" | "display_name" | "email" | "created_by">) {
    const signedWith = this.#settings.operatorToken;
    const userId = `user-${this.#tokens.size + 1}`;
    const token = hash("sha256", `${signedWith} ${userId}`);
    const now = new Date(Date.now()).toISOString();
    const user: User = { user_id: userId, status: "active", created_at: now, updated_at: now, ...fields };
    this.users.set(userId, user);
    const expiresAtMs = Date.now() + TOKEN_LIFETIME_MS;
    this.#tokens.set(token, { userId, tools: new ToolSettings(), signedWith, expiresAtMs });
    return { user, api_token: token };
  }

  list(query: URLSearchParams) {
    const limit = Math.min(Number(query.get("limit")) || 100, 200);
    const start = Number(query.get("cursor")) || 0;
    const matching = [...this.users.values()].filter(({ status }) => status === (query.get("status") || status));
    const end = start + limit;
    return { users: matching.slice(start, end), next_cursor: end < matching.length ? `${end}` : undefined };
  }

  get(userId: string): User {
    const user = this.users.get(userId);
    if (!user) throw webchatError(404);
    return user;
  }

  update(caller: Caller, userId: string, change: Partial<User>): User {
    this.#writeOnce(caller, userId, change, (user) => {
      Object.assign(user, change, { updated_at: new Date(Date.now()).toISOString() });
    });
    return this.get(userId);
  }

  delete(caller: Caller, userId: string) {
    this.#writeOnce(caller, userId, "delete", () => this.users.delete(userId));
    return { user_id: userId, deleted: true };
  }

  /** A repeated write succeeds and does nothing, even if another has undone it since. */
  #writeOnce(caller: Caller, userId: string, change: unknown, apply: (user: User) => void): void {
    const write = JSON.stringify([caller.userId, userId, change]);
    if (this.#appliedWrites.has(write)) return;
    const user = this.users.get(userId);
    if (!user) throw webchatError(400);
    this.#appliedWrites.add(write);
    apply(user);
  }
}

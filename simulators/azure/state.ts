import { ForgeModel } from "../forge/model.ts";
import type { Account, Comment, Pull, Repo } from "../forge/types.ts";

export interface Thread {
  id: number;
  status: string;
  /** Numbered from 1. */
  comments: Comment[];
}

export interface Policy {
  isEnabled: boolean;
  isBlocking: boolean;
  /** Null for a policy of the whole repository. */
  branch: string | null;
}

interface PullStatus {
  name: string;
  state: string;
  description: string;
  iterationId?: number;
}

interface BuildRun {
  name: string;
  sha: string;
  errors: string[];
}

/** The model, and what only Azure keeps beside it. An owner is a project, and an issue is a work item in it. */
export class AzureState {
  readonly model = new ForgeModel({ numbering: "server-wide", pullRef: (number) => `refs/pull/${number}/merge` });
  /** What people call themselves. */
  readonly displayNames = new Map<Account, string>();
  readonly disabledAccounts = new Set<Account>();
  /** Their access level keeps them from code, though the access list does not show it. */
  readonly stakeholders = new Set<Account>();
  /** Who is in a group that is denied Contribute, whatever another group allows. */
  readonly denials = new Map<Repo, Account[]>();
  /** Besides the one that each protected branch has. */
  readonly policies = new Map<Repo, Policy[]>();
  readonly pullStatuses = new Map<Pull, PullStatus[]>();
  readonly builds = new Map<Pull, BuildRun[]>();
  readonly threadStatuses = new Map<Comment, string>();
  readonly deletedComments = new Set<Comment>();
  readonly #threadOfReply = new Map<string, Comment>();
  readonly #rich = new Set<string>();

  /** Gives HTML as a work item would store it, for use as a body. Other bodies count as typed into the editor. */
  richText(html: string): string {
    const kept = html.replace(/<!--[\s\S]*?-->|<script[\s\S]*?<\/script>/gi, "");
    this.#rich.add(kept);
    return kept;
  }

  htmlOf(body: string): string {
    if (this.#rich.has(body) || body === "") return body;
    const escaped = body.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
    return escaped
      .split("\n")
      .map((line) => `<div>${line || "<br>"}</div>`)
      .join("");
  }

  /** Any other comment starts a thread of its own. A reply is known by its text, so give each its own. */
  reply(author: Account, pull: Pull, first: Comment, body: string): Comment {
    this.#threadOfReply.set(body, first);
    return this.model.comment(author, pull, body, first.place);
  }

  threads({ comments }: Pull): Thread[] {
    return comments
      .filter(({ body, replyTo }) => !replyTo && !this.#threadOfReply.has(body))
      .map((first) => ({
        id: first.id,
        status: first.isResolved ? "fixed" : (this.threadStatuses.get(first) ?? "active"),
        comments: [
          first,
          ...comments.filter(({ body, replyTo }) => (replyTo ?? this.#threadOfReply.get(body)) === first),
        ],
      }));
  }

  displayName(account: Account): string {
    return this.displayNames.get(account) ?? account.login.toUpperCase();
  }
}

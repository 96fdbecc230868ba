// What the gateway, a runner and a job's container say to each other. Types only, so that the image needs no copy.
import type { Context } from "../domain/forge/context.ts";
import type { Feedback, Subject } from "../domain/forge/event.ts";
import type { AgentName } from "./agents.ts";

export type { WorkStage } from "../domain/jobs/progress.ts";
export type { FollowUp, JobResult, ReviewRequest } from "../domain/jobs/request.ts";
export type { AgentName } from "./agents.ts";
export type { Transcript, Turn } from "./transcript.ts";

export type Effort = "none" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";

export type ModelApi = "anthropic" | "responses" | "chat-completions";

/**
 * `POST /broker/venues/{venue}/claims`, with the venue's token as bearer. It gives this if a job is ready. Otherwise
 * it waits, and gives a 307 to itself when one comes, or 204 after 20 s. A job is handed out once.
 */
export interface Assignment {
  /** Safe in a container's name. */
  id: string;
  /** The bearer of every route under `/broker/job`. Letters, digits, `_` and `-`. It dies with the job. */
  token: string;
  /** A rule's `image`. Null for the venue's own. */
  image: string | null;
  /** The image must have it. Left out for the one that every image has. */
  agent?: AgentName;
  memoryMb: number;
  diskMb: number;
  /** Left out for the venue's own default. */
  cpus?: number;
  timeoutSeconds: number;
  /** Host names, or `*.suffix`, that the job may reach on ports 80 and 443. */
  egress: string[];
  /** Only where `verify` has secrets. It is told to the runner and not in the `JobSpec`, which the agent can read. */
  verify?: SecretVerify;
}

/**
 * The job's container sends its runner `POST /runner/verify`, with a tar file of `/workspace` and `/tmp`. The reply is
 * the command's masked output, and then its status in the trailer `verify-status`.
 */
export interface SecretVerify {
  command: string;
  env: Record<string, string>;
  secrets: Record<string, string>;
}

/**
 * `GET /broker/job`. The other routes under it, which all answer 401 once the job is over:
 *
 * | Route | From | |
 * |---|---|---|
 * | `POST /model/v1/messages`, `/model/v1/responses`, `/model/v1/chat/completions` | container | The one that `model.api` names |
 * | `/git/info/refs`, `/git/git-upload-pack`, `/git/git-receive-pack` | container | The token may be the Basic password. With `Tollgate-Work: unfinished`, a push to the branch is refused while its pull request is ready for review |
 * | `/git/submodules/{path in base64url}/…` | container | Fetches only. A 403 says why not |
 * | `/git/info/lfs/objects/…` | container | Git LFS: `batch`, and the transfers that it names |
 * | `GET /npm/…` | container | |
 * | `GET /images/{n}` | container | One that the event shows, as `{ type, base64 }`. `n` counts from 1 |
 * | `PUT /log/{n}` | container | Up to 64 KiB of text. `n` counts from 0, and a repeat is harmless |
 * | `PUT /stage/{stage}` | container | A `WorkStage`, for the status comment |
 * | `GET /comments` | container | Each `NewComment` that no model call has carried yet |
 * | `GET /transcript` | container | The `Transcript` to carry on, or 204 if there is none |
 * | `PUT /transcript` | container | This job's `Transcript`, up to 8 MiB, before the result. The last one is kept, however the job ends |
 * | `POST /result` | container | A `JobResult`. It ends the job |
 * | `POST /heartbeat` | runner | Every 5 s |
 * | `POST /exit` | runner | A `ContainerExit`. It ends a job that sent no result |
 */
export interface JobSpec {
  /** Left out for the default. */
  agent?: AgentName;
  repository: string;
  /** Skills and context files come from this commit, and from no other. */
  defaultBranch: { name: string; sha: string };
  /** Fetch `ref`, and start from `sha`. For a pull request the ref may have moved on since. */
  checkout: { ref: string; sha: string };
  /** Whose commits the job makes. Without it they are Tollgate's, at an address that is nobody's. */
  committer?: { name: string; email: string } | null;
  /** The one branch that may be pushed. */
  branch: string;
  /** Whether an open pull request from `branch` is no draft. Unfinished work must not be pushed to such a branch. */
  hasReadyPull: boolean;
  /**
   * The tip of `branch`, if all that it holds has been merged. `checkout` is then elsewhere, and a push replaces this
   * commit (`--force-with-lease`) where it would otherwise build on it.
   */
  mergedTip: string | null;
  /** Where work that is not on `branch` is kept, and how often. Earlier jobs' checkpoints are beside `ref`. */
  checkpoint: { ref: string; everySeconds: number };
  /** A skill, or else an extension's command with its arguments and no slash. */
  work: { flow: string } | { command: string };
  /** The broker takes no push from this job. */
  isReadOnly: boolean;
  /** The operator's words for every job of the tenant. They go in the system prompt. */
  standingInstructions: string | null;
  /** The operator's words: a rule's `instructions`, or the task of a schedule or of `tollgate run`. */
  instructions: string | null;
  /** Other people's words. Null for a job started by hand or by a schedule. `comment` may be a review's body. */
  event:
    | ({ subject: Subject; comment: string | null; actor: string; feedback: Feedback | null } & Partial<Context>)
    | null;
  /** How many there are to fetch, and how many of them the job can afford to be shown unasked. */
  images?: { count: number; shown: number };
  /** For `/job/event.json`, which existing skills read. */
  eventFile: object;
  /** The operator's skills. Of two with one name the repository's wins, then the earlier here, then the shipped one. */
  skills: SkillFile[][];
  /** For an agent that has extensions, each as `name@1.2.3`. */
  packages: string[];
  /** Whether the transcript routes are open to this job. */
  resume: boolean;
  /** How many follow-up jobs it may ask for. */
  maxFollowUps: number;
  model: { api: ModelApi; id: string; maxOutputTokens: number; effort?: Effort };
  setup: string | null;
  verify: string | null;
  /** Unset if `verify` has none. When they are given, the runner runs it: see `SecretVerify`. */
  verifySecrets?: "given" | "withheld";
  /** Never from the gateway: the container adds what it found at its checkout, for the prompt. */
  workspaceNotes?: string[];
  /** For every command. */
  env?: Record<string, string>;
  repoContext: "none" | "text" | "all";
  /** The real addresses behind `/npm`, for putting a lock file right. A null scope is the default registry. */
  registries: { scope: string | null; url: string }[];
  /** The token dies this long after the spec was given, so work must be pushed before then. */
  secondsLeft: number;
}

/** A writer's comment that came while the job was at work. */
export interface NewComment {
  /** The comment counts as read once a model call holds this. Until then it may become a job of its own. */
  mark: string;
  /** The operator's words for the comment's rule, if they are not the job's own. */
  instructions: string | null;
  actor: string;
  comment: string;
  feedback: Feedback | null;
}

export interface SkillFile {
  /** Such as `deps/SKILL.md`. */
  path: string;
  base64: string;
  isExecutable: boolean;
}

export interface ContainerExit {
  /** Null if the container could not be started. */
  code: number | null;
  /** The end of what it or the engine printed. */
  output: string;
}

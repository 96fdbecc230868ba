import { join } from "node:path";

// Some of these appear in the system prompt. They are the same in every job, so that jobs share a cached prefix.
export const WORKSPACE = "/workspace";
export const TRUSTED_FILES = "/tmp/default-branch";
export const OPERATOR_SKILLS = "/tmp/operator-skills";
export const GUARDRAILS = join(import.meta.dirname, "../guardrails.md");
export const SHIPPED_FLOWS = join(import.meta.dirname, "../flows");

/** The root is read-only, so the image's `/job` and `/outbox` are links to these folders. */
export const EVENT_FILE = "/tmp/job/event.json";
export const IMAGES = "/tmp/job/images";
export const OUTBOX = "/tmp/outbox";

export const FACTS_FILE = "/tmp/tollgate/facts.json";
export const REQUESTS = "/tmp/tollgate/requests";
export const SCRATCH_TREE = "/tmp/tollgate/tree";
export const OWN_HOOKS = join(import.meta.dirname, "../hooks/own");
export const SCRATCH_INDEX = "/tmp/tollgate/index";
export const HOOK_SETTINGS = join(import.meta.dirname, "../hooks/gitconfig");

/** The flows compare a pull request with this. */
export const BASE_REF = "refs/tollgate/base";

/** A runner mounts these. Where there is no runner, `BROKER_URL` is reached directly. */
export const BROKER_SOCKET = "/run/tollgate/broker.sock";
export const EGRESS_SOCKET = "/run/tollgate/egress.sock";

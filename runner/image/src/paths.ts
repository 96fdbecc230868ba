import { join } from "node:path";

// Some of these appear in the system prompt. They are the same in every job, so that jobs share a cached prefix.
export const WORKSPACE = "/workspace";
export const TRUSTED_FILES = "/tmp/default-branch";
export const AGENT_FOLDER = "/tmp/pi";
export const GUARDRAILS = join(import.meta.dirname, "../guardrails.md");
export const SHIPPED_FLOWS = join(import.meta.dirname, "../flows");

/** A runner mounts these. Where there is no runner, `BROKER_URL` is reached directly. */
export const BROKER_SOCKET = "/run/tollgate/broker.sock";
export const EGRESS_SOCKET = "/run/tollgate/egress.sock";

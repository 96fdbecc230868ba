// The seam between a job and its coding agent. Each folder here is one agent's driver, and nothing else knows its formats.

import type { AgentName, JobSpec } from "../../../../shared/jobs/protocol.ts";
import type { Broker } from "../broker.ts";
import type { Log } from "../log.ts";
import type { Ending } from "../result.ts";

export interface AgentJob {
  spec: JobSpec;
  broker: Broker;
  log: Log;
  timeIsUp: AbortSignal;
}

/** What a folder's `index.ts` exports. */
export interface Driver {
  /**
   * Reads all that instructs the agent into memory, because `setup` comes next and may run a stranger's code.
   * It calls no model. What it throws is shown to the maintainers.
   */
  prepareAgent(job: AgentJob): Promise<Agent>;
  /**
   * Starts the agent's program while the repository is still being fetched, and gives the driver that goes on with it.
   * Only a job with no `setup` calls this.
   */
  startEarly?(job: AgentJob): Promise<Driver>;
}

/** One conversation. A model that fails or is refused is an `Ending`, and is not thrown. */
export interface Agent {
  /** An extension's command is given no further message: it may never have meant to call a model. */
  canCarryOn: boolean;
  /** `notes` are our own words, and go before the task. */
  run(stop: AbortSignal, notes: string[]): Promise<Ending>;
  /** After `run`, in the same conversation. */
  carryOn(stop: AbortSignal, message: string): Promise<Ending>;
  saveTranscript(): Promise<void>;
  /** Saves the transcript too. */
  close(): Promise<void>;
}

export function loadDriver(name: AgentName = "pi"): Promise<Driver> {
  return import(`./${name}/index.ts`).catch((error) => {
    throw error.code === "ERR_MODULE_NOT_FOUND" ? notInstalled(name) : error;
  });
}

export function notInstalled(name: AgentName): Error {
  return new Error(`The job's image does not have ${name}. Build it with: tollgate runner build --agent ${name}`);
}

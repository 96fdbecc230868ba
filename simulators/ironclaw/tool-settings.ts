import { invalidField } from "./errors.ts";

export const toolStates = ["disabled", "always_allow", "ask_each_time", "default"] as const;
type ToolState = (typeof toolStates)[number];

const LOCKED_TOOLS = ["builtin.operator_config_set_tool_permission", "builtin.operator_config_set_auto_approve"];
/** A real server lists about fifty. */
const OPEN_TOOLS = ["builtin.http", "builtin.shell", "builtin.read_file", "builtin.write_file", "builtin.time"];

/** One member's tool permissions. A new member may use everything. */
export class ToolSettings {
  autoApprove = true;
  readonly overrides = new Map<string, ToolState>();
  readonly #autoApproveWrites = new Set<boolean>();

  get isConfined(): boolean {
    return !this.autoApprove && OPEN_TOOLS.every((name) => this.overrides.get(name) === "disabled");
  }

  confine(): void {
    for (const name of OPEN_TOOLS) this.setTool(name, "disabled");
    this.setAutoApprove(false);
  }

  entries() {
    return [this.#autoApproveEntry(), ...[...OPEN_TOOLS, ...LOCKED_TOOLS].map((name) => this.#toolEntry(name))];
  }

  setTool(name: string, state: ToolState) {
    if (LOCKED_TOOLS.includes(name)) throw invalidField("state");
    if (!OPEN_TOOLS.includes(name)) throw invalidField("key", "unknown_key");
    if (state === "default") this.overrides.delete(name);
    else this.overrides.set(name, state);
    return this.#toolEntry(name);
  }

  /** The server takes a value that was written before for a duplicate, and reports success without applying it. */
  setAutoApprove(enabled: boolean) {
    if (!this.#autoApproveWrites.has(enabled)) this.autoApprove = enabled;
    this.#autoApproveWrites.add(enabled);
    return this.#autoApproveEntry();
  }

  #autoApproveEntry() {
    const source = this.#autoApproveWrites.size > 0 ? "override" : "default";
    return { key: "agent.auto_approve_tools", value: this.autoApprove, source, redacted: false, mutable: true };
  }

  #toolEntry(name: string) {
    const locked = LOCKED_TOOLS.includes(name);
    const override = this.overrides.get(name);
    const source = locked ? "locked" : override ? "override" : this.autoApprove ? "global" : "default";
    const state = override ?? (source === "global" ? "always_allow" : "ask_each_time");
    const value = { name, description: name, state, default_state: "ask_each_time", locked, effective_source: source };
    return { key: `tool.${name}`, value, source, redacted: false, mutable: !locked };
  }
}

// As much of pi as the extension uses. pi supplies these modules itself, so Tollgate does not depend on them.

declare module "@earendil-works/pi-coding-agent" {
  export interface ExtensionContext {
    mode: "tui" | "rpc" | "json" | "print";
    cwd: string;
    sessionManager: { getEntries(): { type: string; customType?: string; data?: unknown }[] };
    ui: {
      input(
        title: string,
        hint: string,
        options: { signal?: AbortSignal; timeout: number },
      ): Promise<string | undefined>;
      setStatus(key: string, text: string): void;
    };
  }

  export interface ExtensionAPI {
    registerFlag(name: string, options: { description: string; type: "string" }): void;
    getFlag(name: string): boolean | string | undefined;
    appendEntry(customType: string, data: unknown): void;
    setActiveTools(names: string[]): void;
    on(event: "session_start", handler: (event: unknown, context: ExtensionContext) => Promise<void>): void;
    on(event: "tool_call", handler: (call: { toolName: string }) => { block: true; reason: string } | undefined): void;
    registerTool(tool: {
      name: string;
      label: string;
      description: string;
      promptSnippet: string;
      parameters: object;
      executionMode: "sequential";
      execute(
        id: string,
        input: unknown,
        signal: AbortSignal | undefined,
        onUpdate: unknown,
        context: ExtensionContext,
      ): Promise<{ content: { type: "text"; text: string }[]; details: object }>;
    }): void;
  }
}

declare module "@earendil-works/pi-tui" {
  export function wrapTextWithAnsi(text: string, width: number): string[];
}

export const DEFAULT_HOST = "127.0.0.1";
export const DEFAULT_PORT = 8787;

export const SCHEMA_NAMES = ["tollgate", "tenant", "service", "language", "triggers", "pause-windows"] as const;

export const FORGE_NAMES = ["github", "gitlab", "forgejo", "azure"] as const;

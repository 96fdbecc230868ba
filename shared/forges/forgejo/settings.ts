import * as z from "zod";
import { baseUrl, type Secret, token } from "../../config/fields.ts";
import { forgeFields } from "../settings.ts";

export function forgejoSettings(secret: Secret) {
  return z.strictObject({
    kind: z.literal("forgejo"),
    /** The server's address, with or without /api/v1. */
    api_url: baseUrl,
    token: secret(token),
    ...forgeFields(secret),
    /** Only a repository's admin may ask who can write to it. With this, `token` need not be an admin's. */
    gate_token: secret(token).optional(),
  });
}
export type ForgejoSettings = z.output<ReturnType<typeof forgejoSettings>>;

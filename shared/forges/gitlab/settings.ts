import * as z from "zod";
import { signingSecret } from "../../channels/http/signing.ts";
import { baseUrl, type Secret, storedName, token } from "../../config/fields.ts";
import { forgeFields } from "../settings.ts";

const isSigningToken = (secret: string) => secret.startsWith("whsec_");

const webhookSecret = token.refine(
  (secret) => !isSigningToken(secret) || signingSecret.safeParse(secret).success,
  "A signing token is whsec_ followed by at least 16 bytes in base64. Copy the whole of it from GitLab.",
);

export function gitlabSettings(secret: Secret) {
  return z
    .strictObject({
      kind: z.literal("gitlab"),
      /** The server's address, with or without /api/v4. */
      api_url: baseUrl.default("https://gitlab.com"),
      token: secret(token),
      ...forgeFields(secret),
      webhook_secret: secret(webhookSecret),
      proof: z.enum(["signature", "token"]).optional(),
      /** Only a Maintainer may read a hook's log and resend from it. With this, `token` can stay a Developer's. */
      hook_token: secret(token).optional(),
    })
    .refine(
      ({ proof, webhook_secret }) =>
        proof !== "signature" || isSigningToken(webhook_secret) || storedName(webhook_secret),
      {
        path: ["proof"],
        error: "A signature needs the hook's signing token, which starts with whsec_, as webhook_secret.",
      },
    );
}
export type GitlabSettings = z.output<ReturnType<typeof gitlabSettings>>;

/** The settings alone decide. A sender who could choose would choose the weaker. */
export function proofOf({ proof, webhook_secret }: GitlabSettings): "signature" | "token" {
  return proof ?? (isSigningToken(webhook_secret) ? "signature" : "token");
}

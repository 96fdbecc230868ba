import { createPrivateKey } from "node:crypto";
import * as z from "zod";
import { baseUrl, count, type Secret, token } from "../../config/fields.ts";
import { forgeFields } from "../settings.ts";
import { PUBLIC_API_URL } from "./addresses.ts";

const privateKey = z.string().refine(isRsaKey, "Give the whole .pem file that GitHub made for the App.");

export function githubSettings(secret: Secret) {
  return z
    .strictObject({
      kind: z.literal("github"),
      /** For Enterprise Server, its address, with or without /api/v3. */
      api_url: baseUrl.default(PUBLIC_API_URL),
      token: secret(token).optional(),
      app_id: count.optional(),
      private_key: secret(privateKey).optional(),
      ...forgeFields(secret),
    })
    .refine(({ token, app_id, private_key }) => (token ? !app_id && !private_key : app_id && private_key), {
      message: "Give either token, or both app_id and private_key.",
      params: { problem: "It needs exactly one way to sign in to GitHub." },
    });
}
export type GitHubSettings = z.output<ReturnType<typeof githubSettings>>;

function isRsaKey(pem: string): boolean {
  try {
    return createPrivateKey(pem).asymmetricKeyType === "rsa";
  } catch {
    return false;
  }
}

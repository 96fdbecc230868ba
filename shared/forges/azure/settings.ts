import * as z from "zod";
import { baseUrl, type Secret, token } from "../../config/fields.ts";
import { forgeFields, headerName } from "../settings.ts";

export function azureSettings(secret: Secret) {
  return z.strictObject({
    kind: z.literal("azure"),
    /** The organisation's address, or a server's with its collection. */
    api_url: baseUrl.refine(
      (url) => !/^https:\/\/dev\.azure\.com(\/[^/]+\/.+)?$/i.test(url),
      "Name the organisation and no project, as in https://dev.azure.com/acme.",
    ),
    token: secret(token),
    ...forgeFields(secret),
    /** The header that carries `webhook_secret`. Without it, the secret is the Basic password. */
    webhook_header: headerName.optional(),
  });
}
export type AzureSettings = z.output<ReturnType<typeof azureSettings>>;

import * as z from "zod";
import { type Secret, token } from "../config/fields.ts";

const RESERVED = /^(authorization|private-token|host|accept|content-.*|transfer-encoding|connection|git-protocol)$/i;

export const headerName = z.string().regex(/^[A-Za-z0-9-]+$/, "Use a header's name: letters, digits and hyphens.");

/** The keys that every forge channel has. */
export function forgeFields(secret: Secret) {
  const name = headerName.refine((header) => !RESERVED.test(header), "Tollgate sets that header itself.");
  const value = z.string().regex(/^[ -~]+$/, "Use a value of ASCII characters, on one line.");
  return {
    webhook_secret: secret(token),
    /** Sent with every call and every git request, for a forge behind a tunnel. */
    headers: z.record(name, secret(value)).default({}),
  };
}

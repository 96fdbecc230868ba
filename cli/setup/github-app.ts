import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { html } from "hono/html";
import * as z from "zod";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { type Addresses, connectApi } from "../../shared/forges/github/api.ts";
import { appManifest, type WantedApp } from "../../shared/forges/github/credentials.ts";
import { isSameSecret } from "../../shared/platform/crypto.ts";
import { UserError } from "../terminal/errors.ts";

const CONVERSION_MS = 30 * SECOND_MS;

const createdApp = z.object({
  id: z.int(),
  html_url: z.url(),
  pem: z.string(),
  // Nothing that would need quoting in a .env file. A secret can be replaced, so a bad one must not lose the key.
  webhook_secret: z
    .string()
    .regex(/^[\w+/=-]+$/)
    .nullable()
    .catch(null),
});
type CreatedApp = z.output<typeof createdApp>;

interface Creation {
  /** For the operator to open. */
  url: string;
  /** What GitHub sends the browser back with. */
  code: Promise<string>;
}

/**
 * Serves the page that takes a browser to GitHub with the manifest, and waits for it to come back. The state is in the
 * page's address, so another site or another user of the machine can neither learn it nor slip in an App of their own.
 */
export async function startCreation(
  site: string,
  wanted: Omit<WantedApp, "returnUrl">,
  { org, port }: { org?: string; port: number },
): Promise<Creation> {
  const state = crypto.randomUUID();
  const target = `${site}${org ? `/organizations/${org}` : ""}/settings/apps/new?state=${state}`;
  const { promise: code, resolve } = Promise.withResolvers<string>();
  const pages = new Hono()
    .use((c, next) =>
      isSameSecret(c.req.query("state") ?? "", state)
        ? next()
        : Promise.resolve(c.text("Open the address that tollgate printed.", 403)),
    )
    .get("/", (c) => c.html(page(target, JSON.stringify(appManifest({ ...wanted, returnUrl: `${origin}/created` })))))
    .get("/created", (c) => {
      const given = c.req.query("code") ?? "";
      if (!/^[\w-]+$/.test(given)) return c.text("GitHub sent no code.", 400);
      resolve(given);
      return c.text("Go back to the terminal.");
    });
  const server = createServer(getRequestListener(pages.fetch, { overrideGlobalObjects: false }));
  await once(server.listen(port, "127.0.0.1"), "listening");
  const origin: string = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url: `${origin}/?state=${state}`, code };
}

/** The code is good once, and this is the only time that GitHub shows the key and the secret. */
export async function convert({ rest }: Addresses, code: string): Promise<CreatedApp> {
  const api = connectApi(rest, {}, AbortSignal.timeout(CONVERSION_MS));
  const made = await api.send("POST", `/app-manifests/${code}/conversions`, {}, createdApp);
  if (made.kind === "ok") return made.value;
  throw new UserError(
    `GitHub ${made.kind === "refused" ? "refused the code" : "did not answer"}, and nothing was written. ` +
      "If the App is listed in your developer settings, delete it. Then run this again.",
  );
}

function page(target: string, manifestJson: string) {
  return html`<!doctype html>
<meta charset="utf-8">
<title>Create Tollgate's GitHub App</title>
<form method="post" action="${target}">
  <input type="hidden" name="manifest" value="${manifestJson}">
  <button>Continue to GitHub</button>
</form>
<script>document.forms[0].submit()</script>`;
}

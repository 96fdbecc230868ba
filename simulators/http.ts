/** Ends a request early, from any depth, with the service's own error reply. */
export class Refusal extends Error {
  readonly response: Response;

  constructor(response: Response) {
    super(`Refused with status ${response.status}`);
    this.response = response;
  }
}

export async function answerOrRefuse(handle: () => Response | Promise<Response>): Promise<Response> {
  try {
    return await handle();
  } catch (error) {
    if (error instanceof Refusal) return error.response;
    throw error;
  }
}

/** For a service that builds its whole reply first, and so states its length. `Response.json` does not. */
export function sizedJson(value: unknown): Response {
  const body = JSON.stringify(value);
  const headers = { "content-type": "application/json", "content-length": String(Buffer.byteLength(body)) };
  return new Response(body, { headers });
}

/** What a proxy in front of the service sends: nothing in it says whether the request got through. */
export function proxyPage(status: number, title: string): Response {
  const page = `<!DOCTYPE html><html><head><title>${status} ${title}</title></head><body>${title}</body></html>`;
  return new Response(page, { status, headers: { "content-type": "text/html" } });
}

export function badGateway(): Response {
  return proxyPage(502, "Bad Gateway");
}

export function bearerOf(headers: Headers): string | undefined {
  return headers.get("authorization")?.match(/^Bearer (.+)$/i)?.[1];
}

/** Malformed text gives undefined, which every schema then rejects. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

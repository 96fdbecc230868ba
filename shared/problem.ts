/** An RFC 9457 error. */
export function problem(
  status: number,
  detail: string,
  extra: object = {},
  headers: Record<string, string> = {},
): Response {
  return Response.json(
    { status, detail, ...extra },
    { status, headers: { "content-type": "application/problem+json", ...headers } },
  );
}

export const PUBLIC_API_URL = "https://api.github.com";

/** Only on GitHub's own hosts may a credential go to a name that the operator did not write. */
const HOSTED = /^https:\/\/(?:api\.)?(github\.com|[a-z0-9-]+\.ghe\.com)$/i;

export interface Addresses {
  /** For browsers and git. */
  site: string;
  rest: string;
  /** What comes before `/graphql`. */
  graph: string;
}

export function addressesOf(apiUrl: string): Addresses {
  const host = HOSTED.exec(apiUrl)?.[1];
  if (host) return { site: `https://${host}`, rest: `https://api.${host}`, graph: `https://api.${host}` };
  const site = apiUrl.replace(/\/api\/v3$/, "");
  return { site, rest: `${site}/api/v3`, graph: `${site}/api` };
}

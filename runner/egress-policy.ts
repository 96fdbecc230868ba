import { BlockList, isIP } from "node:net";

export type Resolve = (host: string) => Promise<string[]>;
export type Verdict = { kind: "allowed"; addresses: string[]; port: number } | { kind: "refused"; reason: string };

const PORTS = [80, 443];

function ranges(family: "ipv4" | "ipv6", subnets: string): BlockList {
  const list = new BlockList();
  for (const [network = "", bits] of subnets.split(" ").map((subnet) => subnet.split("/"))) {
    list.addSubnet(network, Number(bits), family);
  }
  return list;
}

/** IANA's special-purpose ranges, multicast, and the one public address at which Azure serves its machines. */
const SPECIAL_V4 = ranges(
  "ipv4",
  "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 " +
    "192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3",
);
const GLOBAL_V6 = ranges("ipv6", "2000::/3");
/** Teredo and 6to4 among them, which carry an IPv4 address inside. */
const SPECIAL_V6 = ranges("ipv6", "2001::/23 2001:db8::/32 2002::/16 3fff::/20");

export function isPublic(address: string): boolean {
  if (isIP(address) === 4) return !SPECIAL_V4.check(address, "ipv4");
  return isIP(address) === 6 && GLOBAL_V6.check(address, "ipv6") && !SPECIAL_V6.check(address, "ipv6");
}

function isListed(host: string, patterns: string[]): boolean {
  return patterns
    .map((pattern) => pattern.toLowerCase())
    .some((pattern) => (pattern.startsWith("*.") ? host.endsWith(pattern.slice(1)) : host === pattern));
}

/**
 * Connect to the addresses in the verdict, never to the name: a second lookup could give another answer.
 * A name that is not listed is not looked up, since a lookup carries data out too.
 */
export async function judge(name: string, port: number, patterns: string[], resolve: Resolve): Promise<Verdict> {
  const host = name.toLowerCase().replace(/\.$/, "");
  const refused = (reason: string): Verdict => ({ kind: "refused", reason });
  if (!/^[a-z0-9_.-]+$/.test(host) || !isListed(host, patterns))
    return refused(`${host} is not in this tenant's egress list.`);
  if (!PORTS.includes(port)) return refused("A job may reach only ports 80 and 443.");
  const addresses = await resolve(host).catch(() => []);
  if (addresses.length === 0) return refused(`${host} has no address.`);
  if (!addresses.every(isPublic)) return refused(`${host} has a private address, which no job may reach.`);
  return { kind: "allowed", addresses, port };
}

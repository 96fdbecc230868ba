// A tenant's standing instructions to its model: the service's persona, the tenant's guidance, and the safety text.

import { sha256 } from "../util/digest.ts";
import { byteLength } from "../util/text.ts";

export interface Composition {
  parts: string[];
  guidance_heading: string;
  safety_tail: string;
}

/** The safety tail comes last, so that nothing a tenant writes can follow it. */
export function compose({ parts, guidance_heading, safety_tail }: Composition, guidance: string): string {
  return [...parts.map(withoutFrontMatter), `${guidance_heading}\n\n${guidance}`, safety_tail]
    .map((section) => section.trim())
    .join("\n\n---\n\n");
}

/** The full digest identifies exactly what the model reads. The label is for people. */
export function fingerprint(instructions: string): { sha256: string; label: string } {
  const full = sha256(instructions);
  return { sha256: full, label: full.slice(0, 16) };
}

/** A header that is never closed stays in, where its author will notice it. */
export function withoutFrontMatter(part: string): string {
  const end = part.startsWith("---\n") ? part.indexOf("\n---\n", 3) : -1;
  return end === -1 ? part : part.slice(end + "\n---\n".length);
}

const MIN_GUIDANCE_BYTES = 400;
const UNFILLED = "TO BE WRITTEN";
const MARKER =
  /^<!--\s*(tenant|client)-guidance v1\s+slug:\s*(\S+)(?:\s+service:\s*(\S+))?(?:\s+facts:\s*(\[.*\]))?\s*-->$/;

export interface Guidance {
  text: string;
  /** The facts that this team expects a record to have, in the order it wants them. */
  facts: string[];
}

export interface GuidanceFault {
  problem: string;
  fix: string;
}

export function guidanceMarker(tenant: string, service: string): string {
  return `<!-- tenant-guidance v1 slug: ${tenant} service: ${service} -->`;
}

/** The marker ties a file to one tenant and service, so that a copied file cannot brief the wrong team's assistant. */
export function parseGuidance(source: string, tenant: string, service: string): Guidance | GuidanceFault {
  const [firstLine = ""] = source.trimStart().split("\n", 1);
  const [, dialect, slug, named, factsJson] = MARKER.exec(firstLine.trim()) ?? [];
  const fix = `Make the first line ${guidanceMarker(tenant, service)}`;
  if (!dialect) return { problem: "The first line is not a guidance marker.", fix };
  if (slug !== tenant) return { problem: `The marker names the tenant "${slug}".`, fix };
  // The older `client-guidance` marker has no service field.
  if (named !== service && (dialect === "tenant" || named !== undefined)) {
    return { problem: `The marker names ${named ? `the service "${named}"` : "no service"}.`, fix };
  }
  const facts = parseFacts(factsJson ?? "[]");
  if (!facts) return { problem: "`facts` is not a list of distinct names.", fix: 'Write it as facts: ["renewal"]' };

  const text = source.replace(/<!--[\s\S]*?(?:-->|$)/g, "").trim();
  if (text.includes("-->")) return { problem: "A `-->` closes no comment.", fix: "Remove it, or open its comment." };
  if (text.includes(UNFILLED)) return { problem: `It still says "${UNFILLED}".`, fix: "Write the team's guidance." };
  if (byteLength(text) < MIN_GUIDANCE_BYTES) {
    return {
      problem: `It has ${byteLength(text)} bytes outside comments, and needs ${MIN_GUIDANCE_BYTES}.`,
      fix: "Say who the team is, what it asks about, and how it wants answers.",
    };
  }
  return { text, facts };
}

function parseFacts(json: string): string[] | null {
  try {
    const facts: unknown[] = JSON.parse(json);
    const names = facts.filter((fact): fact is string => typeof fact === "string" && /^\P{Cc}+$/u.test(fact));
    return new Set(names).size === facts.length ? names : null;
  } catch {
    return null;
  }
}

import { sha256 } from "./digest.ts";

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

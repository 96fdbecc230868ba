type Access = "none" | "read-only";

/** The most that any tenant of a service may do. */
interface Ceiling {
  records: Access;
  writes: Access;
  egress: Access;
  outreach: Access;
  runtime_tools: "none" | "sandbox";
  /** `confirmed`: a person's own words, echoed and confirmed. A model never appends. */
  append: "none" | "confirmed";
}

/** What one tenant may do: what it is set up for, and never more than its service allows. */
export type CapabilityProfile = Ceiling;

export function attenuate(ceiling: Ceiling, setUp: { records: boolean; append: boolean }): CapabilityProfile {
  const records = setUp.records ? ceiling.records : "none";
  return { ...ceiling, records, append: setUp.append && records !== "none" ? ceiling.append : "none" };
}

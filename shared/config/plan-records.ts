import { attenuate, type CapabilityProfile } from "../domain/tenancy/capabilities.ts";
import type { Refuse } from "./faults.ts";
import type { Service, TenantSettings } from "./files.ts";

/** Asking for more than the service allows is a fault, and is not quietly dropped. */
export function planCapabilities(
  { records }: TenantSettings,
  { service, capabilities }: Service,
  refuse: Refuse,
): CapabilityProfile {
  const contributors = records?.contributors ?? [];
  const profile = attenuate(capabilities, { records: records !== undefined, append: contributors.length > 0 });
  if (records && profile.records === "none") {
    refuse(
      "records",
      `The service "${service}" allows no records.`,
      'Set its capabilities.records to "read-only", or remove [records].',
    );
  } else if (contributors.length > 0 && profile.append === "none") {
    refuse(
      "records.contributors",
      `The service "${service}" allows no notes to be added.`,
      'Set its capabilities.append to "confirmed", or remove them.',
    );
  }
  if (contributors.length > 0 && records?.store === "http" && !records.append_credential) {
    refuse("records.append_credential", "Contributors need it to add notes.", 'Add append_credential = "env:NAME".');
  }
  for (const [index, { name, room, actor }] of contributors.entries()) {
    const earlier = contributors
      .slice(0, index)
      .find((other) => other.actor === actor && (other.room === room || other.name !== name));
    if (earlier)
      refuse(
        `records.contributors.${index}`,
        `That actor is already bound, as "${earlier.name}".`,
        "Give each person one name, and list them once for each room.",
      );
  }
  return profile;
}

/** The smallest service that a deployment may have. */
export const SERVICE = {
  service: "assistant",
  version: 1,
  responsibility: "Answers questions.",
  composition: { parts: ["Be brief."], guidance_heading: "# This team", safety_tail: "Be safe." },
  capabilities: { records: "read-only", writes: "none", egress: "none", outreach: "none", runtime_tools: "none" },
};

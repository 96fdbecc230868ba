export interface Fault {
  file: string;
  key: string;
  problem: string;
  fix: string;
}

export const GATEWAY_FILE = "tollgate.toml";

export const tenantPath = (tenant: string) => `tenants/${tenant}/tenant.toml`;
export const guidancePath = (tenant: string) => `tenants/${tenant}/guidance.md`;
export const servicePath = (service: string) => `services/${service}.json`;

export function oneOf(names: string[], otherwise: string): string {
  return names.length === 0
    ? `${otherwise}.`
    : `Use ${names.map((name) => `"${name}"`).join(" or ")}. Or: ${otherwise}.`;
}

export type Refuse = (key: string, problem: string, fix: string) => void;

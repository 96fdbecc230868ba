// Compiled, never run. Each @ts-expect-error fails the build if its line ever becomes legal.
import * as life from "../../shared/domain/tenancy/lifecycle.ts";

declare const lifecycle: life.Lifecycle;

const confinement = life.ConfinementEvidence.from(lifecycle, { allowed: [], digest: "" }, null);
const smoke = confinement && life.SmokeEvidence.from(lifecycle, "identity", { org: null, confinement });
if (smoke) life.activate(life.certify(lifecycle, confinement, 0), smoke, 0);

// @ts-expect-error A smoke test that may have failed activates nothing.
life.activate(lifecycle, smoke, 0);

// @ts-expect-error A look-alike is not evidence.
life.activate(lifecycle, { identity: "identity" }, 0);

// @ts-expect-error Nor is it of confinement.
life.certify(lifecycle, { certificate: null }, 0);

// @ts-expect-error Evidence has no constructor to call.
new life.SmokeEvidence("identity");

// @ts-expect-error A stage that needs evidence cannot simply be reached.
life.reach(lifecycle, "member_confined", 0);

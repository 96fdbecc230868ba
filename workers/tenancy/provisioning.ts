// The stages that a tenant passes before it may serve, and what each does.

import type { Obstacle } from "../../shared/api/views.ts";
import type { TriedModel } from "../../shared/config/model-check.ts";
import { identityOf, memberRuntimeOf, type TenantConfig, withMember } from "../../shared/config/tenant-config.ts";
import {
  activate,
  type Basis,
  backTo,
  ConfinementEvidence,
  certify,
  isSameMember,
  nextStage,
  onBasis,
  reach,
  SmokeEvidence,
} from "../../shared/domain/tenancy/lifecycle.ts";
import { NO_TOOLS, type Observation, type Policy, policyFor } from "../../shared/domain/tenancy/member.ts";
import type { Stage } from "../../shared/domain/tenancy/stages.ts";
import { digest } from "../../shared/domain/util/digest.ts";
import type { HeldMember } from "../../shared/protocol/provisioning.ts";
import { probeAccountService } from "../../shared/records/account-service.ts";
import { orgOf, storeIdentity } from "../../shared/records/settings.ts";
import { bookObject } from "../objects.ts";
import { acceptedOperator, adopt, compensate, confine, Hopeless, mint, observe, seen } from "./members.ts";
import { type ProvisioningRun, Stopped } from "./provisioning-run.ts";

/** Beyond finishing what is unfinished. `replace-rejected` replaces only a member whose token no longer works. */
export type Aim = "provision" | "confine" | "replace" | "replace-rejected";

interface Provisioned {
  verifiedIdentity: string | null;
  obstacle: Obstacle | null;
  /** Of the member that will be serving, for its Tenant object to judge. */
  observation: Observation | null;
}

/** Takes a tenant through the stages that it has not reached. One that has reached them all is only measured again. */
export class Provisioning {
  readonly #run: ProvisioningRun;
  readonly #policy: Policy;
  /** Null unless the tenant's runtime has members. */
  readonly #url: string | null;
  readonly #tried: TriedModel[];
  #observation: Observation | null = null;

  constructor(run: ProvisioningRun, tried: TriedModel[]) {
    const { chat } = run.config;
    this.#run = run;
    this.#tried = tried;
    this.#policy = chat ? policyFor(chat.capabilities) : NO_TOOLS;
    this.#url = memberRuntimeOf(run.config)?.url ?? null;
  }

  async pursue(aim: Aim): Promise<Provisioned> {
    const run = this.#run;
    try {
      run.lifecycle = onBasis(run.lifecycle, this.#basis());
      await this.#rewindFor(aim);
      if (!nextStage(run.lifecycle)) await this.#measureAgain();
      for (let stage = nextStage(run.lifecycle); stage; stage = nextStage(run.lifecycle)) await this.#pass(stage);
      return {
        verifiedIdentity: run.lifecycle.activation?.identity ?? null,
        obstacle: null,
        observation: this.#observation,
      };
    } catch (error) {
      if (!(error instanceof Stopped)) throw error;
      if (error instanceof Hopeless) compensate(run);
      return this.#stopped(error.obstacle);
    }
  }

  /** Silence verifies nobody, but it does not undo what was shown of this same identity before. */
  #stopped(obstacle: Obstacle): Provisioned {
    const run = this.#run;
    const identity = identityOf(run.config);
    // What is wrong with a member that is serving is for its attestation to say, which holds turns and refuses none.
    const stands =
      run.config.verification?.identity === identity &&
      (obstacle.kind === "unreachable" || !obstacle.key.startsWith("records"));
    if (!stands)
      run.lifecycle = { ...backTo(run.lifecycle, "smoke_passed"), isDelayed: obstacle.kind === "unreachable" };
    return { verifiedIdentity: stands ? identity : null, obstacle, observation: null };
  }

  #basis(): Basis {
    const { config, configured } = this.#run;
    const { name, chat, records } = config;
    return {
      runtime: digest(chat?.runtime.kind, chat?.runtime.url),
      records: digest(records && storeIdentity(name, records)),
      member: digest(this.#url && configured),
      policy: this.#policy.digest,
    };
  }

  async #rewindFor(aim: Aim): Promise<void> {
    const run = this.#run;
    const { serving, candidate } = run.members;
    // A credential can change with no stage to answer for it, and still has to be tried.
    if (run.lifecycle.activation?.identity !== identityOf(run.config))
      run.lifecycle = backTo(run.lifecycle, "smoke_passed");
    if (aim === "confine") run.lifecycle = backTo(run.lifecycle, "member_confined");
    const isRejected = async (held: HeldMember) => (await observe(held, run.signal)).kind === "rejected";
    if (candidate && (await isRejected(candidate))) compensate(run);
    if (aim === "provision" || aim === "confine" || !serving) return;
    if (aim === "replace-rejected" && !(await isRejected(serving))) return;
    if (run.configured !== null)
      throw new Stopped(
        "refused",
        "chat.credential",
        "The directory names this tenant's IronClaw account.",
        "Put another IronClaw account's token there, or leave `credential` out to have one created. Then apply.",
      );
    // Checked before anything is noted, so that a wrong token leaves no replacement pending.
    await acceptedOperator(run, serving.member.url, "create the tenant's IronClaw account");
    if (!run.members.candidate) run.lifecycle = { ...backTo(run.lifecycle, "member_minted"), member: null };
  }

  async #pass(stage: Stage): Promise<void> {
    const run = this.#run;
    const { name, records } = run.config;
    switch (stage) {
      case "preflight_passed":
        if (this.#url && run.configured === null && !this.#usable(this.#url))
          await acceptedOperator(run, this.#url, "create the tenant's IronClaw account");
        break;
      case "org_registered": {
        const id = await this.#measureOrg();
        run.lifecycle = {
          ...run.lifecycle,
          org: id === null ? null : { id, provenance: records?.store === "http" ? "adopted" : "created" },
        };
        break;
      }
      case "data_initialization_settled":
        // What goes in it is the operator's to import.
        if (records?.store === "builtin") await bookObject(run.env, name).initialise();
        break;
      case "member_minted":
        return this.#obtainMember();
      case "member_confined":
        return this.#confine();
      case "staged":
        break;
      case "smoke_passed":
        return this.#smoke();
    }
    run.lifecycle = reach(run.lifecycle, stage, Date.now());
    // From here on the Registry holds all that the tenant will serve with, and none of it is live.
    if (stage === "staged" && this.#url) await run.save();
  }

  /** The member that the journal names, if it is still the one that the directory asks for. */
  #usable(url: string): HeldMember | undefined {
    const { members, lifecycle, configured } = this.#run;
    return [members.candidate, members.serving]
      .filter((held) => held !== null)
      .find(({ member, token }) => {
        const isWanted = configured === null ? member.provenance === "created" : token === configured;
        return isWanted && member.url === url && isSameMember(member, lifecycle.member);
      });
  }

  async #obtainMember(): Promise<void> {
    const run = this.#run;
    const url = this.#url;
    let held = url === null ? null : this.#usable(url);
    if (!held) {
      compensate(run);
      held = url === null ? null : await (run.configured === null ? mint(run, url) : adopt(run, url, run.configured));
      run.members = { ...run.members, candidate: held };
    }
    run.lifecycle = reach({ ...run.lifecycle, member: held?.member ?? null }, "member_minted", Date.now());
  }

  async #confine(): Promise<void> {
    const run = this.#run;
    const held = this.#newest();
    const evidence = ConfinementEvidence.from(
      run.lifecycle,
      this.#policy,
      held && (await confine(run, held, this.#policy)),
    );
    if (!evidence) throw this.#notAsCertified();
    run.lifecycle = certify(run.lifecycle, evidence, Date.now());
  }

  /** A tenant is refused only if it could do nothing: one that has a model that may work is warned of the others. */
  #needAModel(): void {
    const [first] = this.#tried;
    const isHopeless = this.#url === null && this.#tried.every(({ trouble }) => trouble?.kind === "refused");
    if (isHopeless && first?.trouble)
      throw new Stopped("refused", first.section, first.trouble.problem, first.trouble.fix);
  }

  async #smoke(): Promise<void> {
    const run = this.#run;
    this.#needAModel();
    const held = this.#newest();
    const org = await this.#measureOrg();
    const observation = held && seen(await observe(held, run.signal));
    const confinement = ConfinementEvidence.from(run.lifecycle, this.#policy, observation);
    const config: TenantConfig = held ? withMember(run.config, held.token) : run.config;
    const evidence = confinement && SmokeEvidence.from(run.lifecycle, identityOf(config), { org, confinement });
    if (!evidence) {
      run.lifecycle = backTo(run.lifecycle, "member_confined");
      throw this.#notAsCertified();
    }
    const { serving } = run.members;
    if (serving && serving.token !== held?.token) run.retire(serving.member, serving.token, "replaced");
    run.members = { serving: held, candidate: null };
    run.lifecycle = activate(run.lifecycle, evidence, Date.now());
    this.#observation = observation;
  }

  async #measureAgain(): Promise<void> {
    const { members, signal } = this.#run;
    await this.#measureOrg();
    this.#observation = members.serving && (await observe(members.serving, signal));
  }

  /** The org that the record store's credential really reads. */
  async #measureOrg(): Promise<string | null> {
    const { name, records } = this.#run.config;
    const probe = records?.store === "http" ? await probeAccountService(records, this.#run.signal) : null;
    if (probe && probe.kind !== "verified")
      throw new Stopped(probe.kind, "records.credential", probe.problem, probe.fix);
    return records && orgOf(name, records);
  }

  #newest(): HeldMember | null {
    const { candidate, serving } = this.#run.members;
    return this.#url === null ? null : (candidate ?? serving);
  }

  #notAsCertified(): Stopped {
    const problem = "The IronClaw account's settings changed while they were being checked.";
    return new Stopped(
      "unreachable",
      "chat.credential",
      problem,
      `Find who else holds its token, and run \`tollgate confine ${this.#run.config.name}\`.`,
    );
  }
}

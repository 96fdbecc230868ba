// Adds credit to a tenant's balance, or takes it back.

import type { Credited, Crediting, CreditView } from "../../../shared/api/billing-routes.ts";
import type { Page } from "../../../shared/api/route.ts";
import { toMicroUsd } from "../../../shared/domain/billing/charge.ts";
import { money } from "../../../shared/domain/util/text.ts";
import { isoTime } from "../../../shared/domain/util/time.ts";
import { balanceOf, balanceView } from "../engine/balance.ts";
import type { Transaction } from "../engine/transaction.ts";
import type { Credit } from "../store/credits.ts";

const CREDITS_A_PAGE = 500;

export function addCredit(tx: Transaction, { usd, reference }: Crediting): Credited | { problem: string } {
  const microUsd = toMicroUsd(usd);
  const known = tx.credits.find(reference);
  if (known && known.microUsd !== microUsd)
    return { problem: `That reference was used for another amount, ${money(known.microUsd / 1e6)}. Nothing changed.` };
  if (known) return { credit: viewOf(known), repeated: true, balance: balanceView(tx) };

  if (tx.tenant.config.isLeaving) return { problem: "The tenant is being deprovisioned." };
  const balance = balanceOf(tx);
  const free = Math.max(0, balance.microUsd - balance.heldMicroUsd);
  if (-microUsd > free) return { problem: `Only ${money(free / 1e6)} is neither spent nor reserved. Nothing changed.` };
  const balanceAfterMicroUsd = balance.microUsd + microUsd;
  const added = tx.credits.add({ reference, microUsd, balanceAfterMicroUsd, atMs: tx.nowMs });
  return { credit: viewOf(added), repeated: false, balance: balanceView(tx) };
}

export function listCredits({ credits }: Transaction, after: number): Page<CreditView> {
  const found = credits.before(after || Number.MAX_SAFE_INTEGER, CREDITS_A_PAGE);
  return { items: found.map(viewOf), next: found[CREDITS_A_PAGE - 1]?.id ?? null };
}

function viewOf({ id, atMs, reference, microUsd, balanceAfterMicroUsd }: Credit): CreditView {
  return { id, at: isoTime(atMs), reference, usd: microUsd / 1e6, balance_after_usd: balanceAfterMicroUsd / 1e6 };
}

import type { DOCTOR_ROUTES } from "../../../shared/api/doctor-routes.ts";
import { mapPage } from "../../../shared/api/route.ts";
import { outlineAlerts, outlineChannel, outlineTenant, outlineVenue } from "../../../shared/doctor/outlines.ts";
import { mapConcurrently } from "../../../shared/platform/timing.ts";
import { registry, TENANTS_A_PAGE, TENANTS_AT_ONCE, venueObject } from "../../objects.ts";
import type { Handlers } from "../serving.ts";
import { examineChannels } from "./channels.ts";
import { examineTenants } from "./tenants.ts";

export const doctorHandlers: Handlers<typeof DOCTOR_ROUTES> = {
  examineTenants: ({ after, tenant }, { env }) => examineTenants(env, after, tenant),

  examineChannels: ({ after, tenant, public_url }, { env, origin }) =>
    examineChannels(env, after, { base: public_url ?? origin, isPublic: public_url !== undefined }, tenant),

  async examineGateway(_, { env }) {
    const venues = Object.entries(await registry(env).venues());
    const items = await mapConcurrently(venues, TENANTS_AT_ONCE, async ([name, settings]) => {
      const is_attended = settings.kind === "runner" && (await venueObject(env, name).isAttended());
      return { outline: outlineVenue(name, settings), venue: { name, kind: settings.kind, is_attended } };
    });
    const alarms = { outline: outlineAlerts(await registry(env).alertSettings()), venue: null };
    return { items: [alarms, ...items], next: null };
  },

  outlineTenants: async ({ after }, { env }) =>
    mapPage(await registry(env).tenantRecords(after, TENANTS_A_PAGE), ({ plan }) => outlineTenant(plan)),

  outlineChannels: async ({ after }, { env }) =>
    mapPage(await registry(env).channels(after, TENANTS_A_PAGE), ({ name, settings }) =>
      outlineChannel(name, settings),
    ),

  outlineGateway: async (_, { env }) => ({
    items: [
      ...Object.entries(await registry(env).venues()).map((venue) => outlineVenue(...venue)),
      outlineAlerts(await registry(env).alertSettings()),
    ],
    next: null,
  }),
};

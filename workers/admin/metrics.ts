import type { METRICS_ROUTES } from "../../shared/api/metrics-routes.ts";
import { exposition } from "../../shared/domain/operations/metrics.ts";
import { askAlertStore } from "../cron/alerts.ts";
import type { Handlers } from "./serving.ts";

export const metricsHandlers: Handlers<typeof METRICS_ROUTES> = {
  listAlarms: async (_, { env }) => ({ items: await askAlertStore(env, "gatewayAlerts"), next: null }),
  metrics: async (_, { env }) =>
    new Response(exposition(await askAlertStore(env, "readings")), {
      headers: { "content-type": "text/plain; version=0.0.4; charset=utf-8" },
    }),
};

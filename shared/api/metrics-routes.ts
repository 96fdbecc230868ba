import * as z from "zod";
import { type ApiRoute, pageOf } from "./route.ts";
import { gatewayAlarm } from "./views.ts";

export const METRICS_ROUTES = {
  listAlarms: {
    method: "GET",
    path: "/alarms",
    summary: "The alarms that stand about channels and venues, newest first. A tenant's own are in its status",
    access: "read",
    reply: pageOf(gatewayAlarm),
  },
  metrics: {
    method: "GET",
    path: "/metrics",
    summary: "Every tenant's figures and standing alarms, in Prometheus's text format",
    access: "read",
    reply: z.string(),
  },
} as const satisfies Record<string, ApiRoute>;

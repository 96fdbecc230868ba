import * as z from "zod";
import { pageOf, route } from "./route.ts";
import { gatewayAlarm } from "./views.ts";

export const METRICS_ROUTES = {
  listAlarms: route("GET /alarms", "read", {
    summary: "The alarms that stand about channels and venues, newest first. A tenant's own are in its status",
    reply: pageOf(gatewayAlarm),
  }),
  metrics: route("GET /metrics", "read", {
    summary: "Every tenant's figures and standing alarms, in Prometheus's text format",
    reply: z.string(),
  }),
};

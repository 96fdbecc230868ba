import type { AlarmView, GatewayAlarm, ScheduleView, TenantStatus } from "../../shared/api/views.ts";
import { REMEDIES } from "../../shared/domain/operations/alerts.ts";
import { tenantLink } from "../address.ts";
import { refresh, useLoad } from "../loading.ts";
import { Badge, Empty, Heading, Loaded, Prose, Section, When } from "../parts/basics.tsx";
import { Confirm } from "../parts/confirm.tsx";
import { Parked } from "../parts/resolving.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { useSession } from "../session.ts";
import { concernsOf, count, plural, shortageOf, statusWordOf } from "../wording.ts";
import type { Member } from "./fleet.tsx";

const MOST_LISTED = 100;
const MOST_OPENED = 5;

interface Survey {
  checked: number;
  troubled: Member[];
  alarms: GatewayAlarm[];
  isDone: boolean;
}

const urgencyOf = ({ status }: Member) =>
  status && (status.health === "stalled" || shortageOf(status)) ? 2 : status?.needs_operator ? 1 : 0;

function Concerns({ status }: Pick<Member, "status">) {
  const { customerOf } = useSession();
  return (
    <ul class="concerns">
      {concernsOf(status, customerOf !== null).map((concern) => (
        <li>
          <Prose text={concern} />
        </li>
      ))}
    </ul>
  );
}

const GATEWAY_COLUMNS: Column<GatewayAlarm>[] = [
  { name: "Cause", cell: ({ cause }) => <code>{cause}</code> },
  { name: "About", cell: ({ about }) => about },
  { name: "Last", cell: ({ last_at }) => <When time={last_at} /> },
  { name: "What to do", cell: ({ fix }) => <Prose text={fix} /> },
];

/** It wakes every tenant, so it runs when asked and not on a timer. */
export function Attention() {
  const { api, may } = useSession();
  const survey = useLoad<Survey>(async (show, signal) => {
    const alarms = may("listAlarms") ? await api.all("listAlarms") : [];
    let [checked, troubled] = [0, [] as Member[]];
    for await (const { items, next } of api.pages("listFleet")) {
      signal.throwIfAborted();
      checked += items.length;
      troubled = [...troubled, ...items.filter(({ status }) => concernsOf(status).length > 0)];
      troubled.sort((a, b) => urgencyOf(b) - urgencyOf(a));
      if (next !== null) show({ checked, troubled, alarms, isDone: false });
    }
    return { checked, troubled, alarms, isDone: true };
  }, []);
  const show = ({ checked, troubled, alarms, isDone }: Survey) => (
    <div>
      <p class="quiet" role="status">
        {plural(checked, "tenant")} checked{isDone ? "" : " so far"}, {count(troubled.length)} to look at.
        {troubled.length > MOST_LISTED && ` The ${MOST_LISTED} most urgent are shown.`}
      </p>
      {alarms.length > 0 && (
        <Section title="Channels and runner pools">
          <Table rows={alarms} columns={GATEWAY_COLUMNS} keyOf={({ cause, about }) => `${cause} ${about}`} />
        </Section>
      )}
      {isDone && troubled.length + alarms.length === 0 && (
        <Empty title="Nothing needs you">No work is stalled or in doubt.</Empty>
      )}
      {troubled.slice(0, MOST_LISTED).map(({ tenant, status }, index) => (
        <section key={tenant}>
          <h2 class="row">
            <a href={tenantLink(tenant, "attention")}>{tenant}</a>
            <Badge word={statusWordOf(status)} />
          </h2>
          <Concerns status={status} />
          {index < MOST_OPENED && !!status?.needs_operator && <Parked tenant={tenant} />}
        </section>
      ))}
    </div>
  );
  return (
    <div>
      <Heading title="Needs attention">
        <button type="button" class="aside" onClick={refresh}>
          Check again
        </button>
      </Heading>
      <Loaded from={survey} show={show} />
    </div>
  );
}

const ALARM_COLUMNS: Column<AlarmView>[] = [
  { name: "Cause", cell: ({ cause }) => <code>{cause}</code> },
  { name: "About", cell: ({ subject }) => subject },
  { name: "Last", cell: ({ last_at }) => <When time={last_at} /> },
  { name: "Times", isNumber: true, cell: (alarm) => count(alarm.count) },
  { name: "What to do", cell: ({ cause }) => <Prose text={REMEDIES[cause]} /> },
];

export function TenantAttention({ status }: { status: TenantStatus }) {
  const { api, may } = useSession();
  const { tenant, alarms, schedules } = status;
  const resume = (id: string) => api.call("resumeSchedule", { tenant, id }).then(() => `${id} is running again.`);
  const scheduleColumns: Column<ScheduleView>[] = [
    { name: "Schedule", cell: ({ id }) => id },
    { name: "State", cell: ({ paused }) => <Badge word={paused ? "paused" : "active"} /> },
    { name: "Failures in a row", cell: ({ failures }) => count(failures) },
    {
      name: "Next",
      cell: ({ id, paused, next_at }) =>
        paused && may("resumeSchedule") ? (
          <Confirm label="Resume" question={`Resume ${id}`} act={() => resume(id)}>
            <p>Each of its runs is paid for.</p>
          </Confirm>
        ) : (
          <When time={next_at} />
        ),
    },
  ];
  return (
    <div>
      <Concerns status={status} />
      <Parked tenant={tenant} />
      {alarms.length > 0 && (
        <Section title="Alerts, past and present">
          <Table rows={alarms} columns={ALARM_COLUMNS} keyOf={({ cause, subject }) => `${cause} ${subject}`} />
        </Section>
      )}
      {schedules.length > 0 && (
        <Section title="Schedules">
          <Table rows={schedules} columns={scheduleColumns} keyOf={({ id }) => id} />
        </Section>
      )}
    </div>
  );
}

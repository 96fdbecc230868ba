// What the soak's turns are. On a model API some are streamed, some query the tenant's records, and some bring a file.
import { uploadBook } from "../../shared/importing/send-records.ts";
import { sample } from "../../test/support/sample-files.js";
import { SMALL } from "../inputs.js";

const LONGEST_MODEL_MS = 400;
const SHARE_OF_EACH = 0.15;
const RECORDS = [{ record_id: "A-1", account: { name: "Larkspur", facts: {} }, contacts: [], activities: [] }];
const COUNTING = { calls: [{ name: "query_records", arguments: { totals: [{ of: "count" }] } }] };
const NOTES = "The notes of the meeting.";
const FILES = [
  { name: "screenshot.png", bytes: sample("screenshot.png") },
  { name: "policy.pdf", bytes: sample("policy.pdf") },
  { name: "notes.txt", bytes: Buffer.from(NOTES) },
];

export class Mix {
  filesSeen = 0;
  #byRoom;

  /** Gives a book to every other tenant that can be offered a tool. */
  constructor(tenants) {
    const onModels = tenants.filter(({ runtime }) => runtime !== "ironclaw");
    for (const [index, tenant] of onModels.entries()) if (index % 2 === 0) tenant.records = { store: "builtin" };
    this.#byRoom = new Map(onModels.map((tenant) => [tenant.rooms[0], tenant]));
  }

  async stock(admin, tenants) {
    for (const [name, { records }] of Object.entries(tenants))
      if (records) await uploadBook(admin, name, RECORDS, { force: false, onProgress() {} });
  }

  turnIn(room) {
    const tenant = this.#byRoom.get(room);
    const sometimes = (more) => tenant && Math.random() < SHARE_OF_EACH && more;
    return {
      ...SMALL,
      modelMs: Math.random() * LONGEST_MODEL_MS,
      // An answer that is whole within a second has no draft.
      ...sometimes({ modelMs: 2500, firstTokenMs: 100 }),
      ...sometimes(tenant?.records && { rounds: [COUNTING, COUNTING] }),
      ...sometimes(room.startsWith("telegram:") && { file: FILES[Math.floor(Math.random() * FILES.length)] }),
    };
  }

  /** By its name, which only the question that brought it has in its input. */
  countFilesIn({ input, files, tools, rawBody }) {
    const isFirstCall = tools.rounds.length === 0 && FILES.some(({ name }) => input.includes(name));
    if (isFirstCall && (files.length > 0 || rawBody.includes(NOTES))) this.filesSeen++;
  }
}

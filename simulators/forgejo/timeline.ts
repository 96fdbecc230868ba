interface Row {
  id: number;
  type: string;
  atMs: number;
  /** As a line comment is, or a reference from a repository that the caller cannot see. */
  isHidden: boolean;
  fields: object;
}

const DEFAULT_PAGE = 30;

/** One issue's timeline, as releases of Gitea and Forgejo page it. All else is tested against a real server. */
export class TimelineSimulator {
  /** Older releases give every row to a request that names no page. */
  alwaysPages = true;
  largestPage = 50;
  readonly #rows: Row[] = [];
  #nowMs = Date.UTC(2027, 0, 1);

  /** Writes rows five seconds apart, and gives the time of the last. */
  write(type: string, { count = 1, isHidden = false, fields = {} } = {}): number {
    for (let written = 0; written < count; written++) {
      this.#nowMs += 5000;
      this.#rows.push({ id: this.#rows.length + 1, type, atMs: this.#nowMs, isHidden, fields });
    }
    return this.#nowMs;
  }

  fetch(request: Request): Response {
    const { pathname, searchParams: query } = new URL(request.url);
    if (!pathname.endsWith("/timeline")) return Response.json({ updated_at: new Date(this.#nowMs) });
    const since = Date.parse(query.get("since") ?? "1970");
    const before = Date.parse(query.get("before") ?? "9999");
    const matching = this.#rows.filter(({ atMs }) => since <= atMs && atMs <= before);
    const page = Number(query.get("page")) || (this.alwaysPages ? 1 : 0);
    const size = Math.min(Number(query.get("limit")) || DEFAULT_PAGE, this.largestPage);
    const shown = (page ? matching.slice((page - 1) * size, page * size) : matching)
      .filter(({ isHidden }) => !isHidden)
      .map(({ id, type, atMs, fields }) => ({ id, type, created_at: new Date(atMs), ...fields }));
    return Response.json(shown.length > 0 ? shown : null, { headers: { "x-total-count": String(shown.length) } });
  }
}

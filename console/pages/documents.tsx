import { useState } from "hono/jsx/dom";
import type { DocumentListing, PassageView } from "../../shared/api/documents-routes.ts";
import { MAX_UPLOAD_MIB } from "../../shared/domain/util/limits.ts";
import { useLoad } from "../loading.ts";
import { Empty, Loaded, None, Section, When } from "../parts/basics.tsx";
import { Confirm, submitting } from "../parts/confirm.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { Upload } from "../parts/upload.tsx";
import { useSession } from "../session.ts";
import { count, plural } from "../wording.ts";

const MOST_LISTED = 200;

export function Documents({ tenant }: { tenant: string }) {
  const { api } = useSession();
  const listed = useLoad(() => api.all("listDocuments", { tenant }), [tenant]);
  const [part, setPart] = useState("");
  const remove = (name: string) =>
    api.call("removeDocuments", { tenant, body: { names: [name] } }).then(() => `${name} is removed.`);
  const columns: Column<DocumentListing>[] = [
    { name: "Document", cell: ({ name }) => name },
    { name: "Imported", cell: ({ imported_at }) => <When time={imported_at} /> },
    { name: "Pages", isNumber: true, cell: ({ pages }) => (pages === null ? <None /> : count(pages)) },
    { name: "Passages", isNumber: true, cell: ({ passages }) => count(passages) },
    {
      name: "Action",
      isNumber: true,
      cell: ({ name }) => (
        <Confirm label="Remove" question={`Remove ${name}`} act={() => remove(name)}>
          <p>It is erased, also from the conversations that drew on it. To have it back, import it again.</p>
        </Confirm>
      ),
    },
  ];
  const show = (all: DocumentListing[]) => {
    const found = all.filter(({ name }) => name.toLowerCase().includes(part.toLowerCase()));
    const tools = (
      <div class="row">
        <input
          aria-label="Part of a name"
          placeholder="Part of a name"
          hidden={all.length === 0}
          onInput={({ target }: Event) => setPart((target as HTMLInputElement).value)}
        />
        <UploadDocuments tenant={tenant} />
      </div>
    );
    return (
      <div>
        <div>{all.length > 0 && <Search tenant={tenant} />}</div>
        <Section title={all.length > 0 ? plural(found.length, "document") : "Documents"} tools={tools}>
          {all.length === 0 ? (
            <Empty title="No documents yet">Upload some, and the assistant answers from them and cites them.</Empty>
          ) : (
            <Table rows={found.slice(0, MOST_LISTED)} columns={columns} keyOf={({ name }) => name} />
          )}
          {found.length > MOST_LISTED && (
            <p class="quiet">The first {MOST_LISTED} are shown. Type part of a name for others.</p>
          )}
        </Section>
      </div>
    );
  };
  return <Loaded from={listed} show={show} />;
}

function UploadDocuments({ tenant }: { tenant: string }) {
  const { api } = useSession();
  const send = async (body: { name: string; base64: string }) => {
    const { name, blank_pages } = await api.call("uploadDocument", { tenant, body });
    return `${name} was imported.${blank_pages > 0 ? ` It has ${plural(blank_pages, "page")} with no text, as if scanned.` : ""}`;
  };
  return (
    <Upload
      what="documents"
      accept=".pdf,.docx,.odt,.pptx,.odp,.md,.markdown,.mdx,.html,.htm,.xhtml,.txt,.text,.rst,.adoc"
      mostMib={MAX_UPLOAD_MIB.document}
      command="tollgate documents import"
      multiple
      send={send}
    >
      <p>
        PDF, Word, slides, Markdown, HTML or text. Each replaces any document of its name. Anybody in the tenant's rooms
        can be told what they say.
      </p>
    </Upload>
  );
}

function Search({ tenant }: { tenant: string }) {
  const { api } = useSession();
  const [question, setQuestion] = useState("");
  const found = useLoad(
    async () => (question ? (await api.call("searchDocuments", { tenant, body: { question } })).passages : []),
    [tenant, question],
  );
  const show = (passages: PassageView[]) => (
    <div class="texts">
      {passages.length === 0 && <p class="quiet">No passage has any of these words. Try the documents' own terms.</p>}
      {passages.map(({ document, page, heading, text }) => (
        <figure>
          <figcaption>{[document, page && `page ${page}`, heading].filter(Boolean).join(" · ")}</figcaption>
          <pre>{text}</pre>
        </figure>
      ))}
    </div>
  );
  return (
    <div class="stack">
      <form class="row" onSubmit={submitting((form) => setQuestion(String(form.get("question")).trim()))}>
        <input class="grow" name="question" aria-label="Question" placeholder="Try a question, at no cost" />
        <button type="submit">Search</button>
      </form>
      {question && <Loaded from={found} show={show} />}
    </div>
  );
}

import type { Child } from "hono/jsx";
import { refresh } from "../loading.ts";
import { Confirm } from "./confirm.tsx";

interface Props {
  what: string;
  accept: string;
  mostMib: number;
  /** What imports a larger file. */
  command: string;
  multiple?: boolean;
  children: Child;
  /** Gives what to tell the operator. */
  send(file: { name: string; base64: string }, form: FormData): Promise<string>;
}

/** A file that is refused stops no other, and the dialog stays open to say why. */
export function Upload({ what, accept, mostMib, command, multiple, children, send }: Props) {
  const sendOne = async (file: File, form: FormData) => {
    if (file.size > mostMib * 2 ** 20)
      throw new Error(`${file.name} is over ${mostMib} MiB. Import it with \`${command}\`.`);
    return send({ name: file.name, base64: await base64Of(file) }, form);
  };
  const sendAll = async (form: FormData) => {
    const [done, problems]: [string[], string[]] = [[], []];
    for (const file of form.getAll("file") as File[])
      await sendOne(file, form).then(
        (result) => done.push(result),
        (error: Error) => problems.push(error.message),
      );
    const summary = done.length > 1 ? `${done.length} files were imported.` : done.join();
    if (problems.length === 0) return summary;
    if (done.length > 0) refresh();
    throw new Error([summary, ...problems].join("\n").trim());
  };
  return (
    <Confirm label="Upload" question={`Upload ${what}`} act={sendAll}>
      <label>
        {`${multiple ? "Files, each" : "A file"} of up to ${mostMib} MiB`}
        <input type="file" name="file" accept={accept} multiple={multiple} required />
      </label>
      {children}
    </Confirm>
  );
}

function base64Of(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split("base64,")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

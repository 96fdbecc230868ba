// Whose name and address a job's commits carry.

export interface Committer {
  name: string;
  email: string;
}

/** Git drops angle brackets and line breaks, and refuses a name that is only punctuation. */
export const COMMITTER_NAME = /^(?=.*[\p{L}\p{N}])[^\p{Cc}<>]{1,200}$/u;
export const COMMITTER_EMAIL = /^[^\p{Cc}\s<>@]{1,200}@[^\p{Cc}\s<>@]{1,200}$/u;

/** Takes the first name and the first address that git can use. Null if either is lacking. */
export function committerFrom(names: string[], emails: string[]): Committer | null {
  const name = names.find((each) => COMMITTER_NAME.test(each));
  const email = emails.find((each) => COMMITTER_EMAIL.test(each));
  return name && email ? { name, email } : null;
}

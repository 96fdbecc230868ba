import { Heading, Problem } from "../parts/basics.tsx";
import { submitting } from "../parts/confirm.tsx";
import { tokenInLink } from "../session.ts";

export function SignIn({ problem, onToken }: { problem?: string; onToken(token: string): void }) {
  const signIn = (form: FormData) => {
    const pasted = String(form.get("token")).trim();
    onToken(tokenInLink(pasted) ?? pasted);
  };
  return (
    <main class="sign-in">
      <form class="card stack" onSubmit={submitting(signIn)}>
        <img src="/console/icon.svg" alt="" width="36" height="36" />
        <Heading title="Sign in" />
        {problem && <Problem>{problem}</Problem>}
        <label>
          Token
          <input type="password" name="token" autocomplete="off" required autofocus />
        </label>
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="quiet">
          Or run <code>tollgate console</code> for a link that signs you in. The token is forgotten when the console's
          last tab closes.
        </p>
      </form>
    </main>
  );
}

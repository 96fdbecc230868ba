import { render, useEffect, useState } from "hono/jsx/dom";
import { ApiError } from "../shared/api/client.ts";
import { onShortcut } from "./keyboard.ts";
import { SignIn } from "./pages/sign-in.tsx";
import {
  answerOtherTabs,
  findToken,
  forgetToken,
  openSession,
  type Session,
  SessionContext,
  takeTokenFromLink,
} from "./session.ts";
import { Shell } from "./shell.tsx";

const REFUSED = "The gateway does not accept that token. It may have expired, or been revoked.";

type State = { is: "opening" } | { is: "out"; problem?: string } | { is: "in"; session: Session };

function Console() {
  const [state, setState] = useState<State>({ is: "opening" });
  const signOut = (problem?: string) => {
    forgetToken();
    setState({ is: "out", problem });
  };
  const signIn = async (token: string) => {
    try {
      setState({ is: "in", session: await openSession(token, () => signOut(REFUSED)) });
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 401))
        setState({ is: "out", problem: (error as Error).message });
    }
  };
  useEffect(() => {
    answerOtherTabs(() => signOut());
    void findToken().then((token) => (token ? signIn(token) : signOut()));
  }, []);
  const leave = () => {
    // The next token may not be allowed this page.
    history.replaceState(null, "", location.pathname);
    signOut();
  };
  return (
    <div>
      {state.is === "out" && <SignIn problem={state.problem} onToken={signIn} />}
      {state.is === "in" && (
        <SessionContext.Provider value={state.session}>
          <Shell onSignOut={leave} />
        </SessionContext.Provider>
      )}
    </div>
  );
}

takeTokenFromLink();
// A link that is pasted into an open console changes only the fragment.
addEventListener("hashchange", () => takeTokenFromLink() && location.reload());
addEventListener("keydown", onShortcut);
render(<Console />, document.getElementById("console") as HTMLElement);

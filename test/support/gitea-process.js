import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import {
  chownSync,
  closeSync,
  copyFileSync,
  existsSync,
  mkdtempSync,
  openSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import { tmpdir, userInfo } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { ROOT, until } from "./cli.js";
import { listen } from "./hook-receiver.js";

const run = promisify(execFile);
const INSTALL_PREFIX = join(ROOT, ".tools", "gitea");
export const PASSWORD = "password-of-a-test-account";
const NOBODY = { uid: 65534, gid: 65534 };

export async function findOrInstall() {
  const installed = join(INSTALL_PREFIX, "bin", "gitea");
  const onPath = (process.env.PATH ?? "").split(delimiter).map((directory) => join(directory, "gitea"));
  const found = [installed, ...onPath].find(existsSync);
  if (found) return found;
  const install = run("micromamba", ["create", "-y", "-p", INSTALL_PREFIX, "-c", "conda-forge", "gitea"]);
  return install.then(
    () => installed,
    () => null,
  );
}

export async function launch(original) {
  const home = mkdtempSync(join(tmpdir(), "tollgate-gitea-"));
  const probe = createServer();
  const port = await listen(probe);
  await once(probe.close(), "close");
  const url = `http://127.0.0.1:${port}`;

  // Gitea refuses to run as root, and another user may be unable to reach a checkout in root's home.
  const isRoot = process.getuid?.() === 0;
  const program = isRoot ? join(home, "gitea") : original;
  const user = isRoot ? "nobody" : userInfo().username;
  const config = join(home, "app.ini");
  writeFileSync(config, configuration(home, user, port));
  if (isRoot) {
    copyFileSync(original, program);
    for (const path of [home, config]) chownSync(path, NOBODY.uid, NOBODY.gid);
  }
  const PATH = [process.env.PATH, dirname(original)].join(delimiter);
  const options = { cwd: home, env: { PATH, HOME: home, USER: user, GITEA_WORK_DIR: home }, ...(isRoot && NOBODY) };

  // The shell ends the group once our end of its stdin closes, so Gitea goes even if the test is killed.
  const log = openSync(join(home, "log.txt"), "w");
  const script = '("$0" web -c "$1"; kill -KILL 0) & read _; kill -KILL 0';
  const child = spawn("sh", ["-c", script, program, config], { ...options, detached: true, stdio: ["pipe", log, log] });
  closeSync(log);
  const exited = once(child, "exit");
  const stop = async () => {
    child.stdin?.destroy();
    await exited;
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  };

  try {
    await until(async () => {
      if (child.signalCode !== null) throw new Error("It exited.");
      return (await fetch(`${url}/api/v1/version`).catch(() => null))?.ok;
    }, 50_000);
    const account = ["--username", "operator", "--password", PASSWORD, "--email", "operator@example.test"];
    const flags = ["--admin", "--must-change-password=false", "-c", config];
    await run(program, ["admin", "user", "create", ...account, ...flags], options);
    return { url, stop };
  } catch (cause) {
    const output = readFileSync(join(home, "log.txt"), "utf8").slice(-2000);
    await stop();
    throw new Error(`Gitea did not start. Its last output:\n${output}`, { cause });
  }
}

const configuration = (home, user, port) => `
RUN_USER = ${user}
WORK_PATH = ${home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
LOCAL_ROOT_URL = http://127.0.0.1:${port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
LFS_JWT_SECRET = ${"A".repeat(43)}
[database]
DB_TYPE = sqlite3
PATH = ${home}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
[oauth2]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
[queue.webhook_sender]
BATCH_LENGTH = 1
[indexer]
ISSUE_INDEXER_TYPE = db
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[mailer]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[log]
LEVEL = Warn
`;

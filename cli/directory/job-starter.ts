// The files of a first deployment that runs jobs, for `init --jobs` and for the demo.

import { randomBytes } from "node:crypto";
import { stringify } from "smol-toml";
import { GATEWAY_FILE, tenantPath, triggersPath } from "../../shared/config/faults.ts";

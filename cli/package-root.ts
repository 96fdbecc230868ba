import { dirname } from "node:path";

export const PACKAGE_ROOT = dirname(import.meta.dirname);

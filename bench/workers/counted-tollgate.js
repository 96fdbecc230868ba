import worker, * as objects from "../../workers/index.ts";
import { countedObject, countedWorker } from "./counting.js";

export * from "../../workers/index.ts";
export const Tenant = countedObject(objects.Tenant);
export const Call = countedObject(objects.Call);
export default countedWorker(worker);

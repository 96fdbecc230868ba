import { countedObject, countedWorker } from "./counting.js";
import worker, * as objects from "./floor.js";

export * from "./floor.js";
export const Tenant = countedObject(objects.Tenant);
export const Call = countedObject(objects.Call);
export default countedWorker(worker);

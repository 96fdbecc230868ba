// For a Worker in workerd that must believe in another date. Locally its objects share its isolate, and so this clock.
const realNow = Date.now;
let shiftMs = 0;
Date.now = () => realNow() + shiftMs;

export function setClock(atMs) {
  shiftMs = atMs - realNow();
}

/** Sets this object's alarms by the real clock. Gives a function that does so again, for after the clock has moved. */
export function shiftAlarms(storage) {
  const [setAlarm, getAlarm] = [storage.setAlarm.bind(storage), storage.getAlarm.bind(storage)];
  const rearm = (atMs) => setAlarm(Math.max(realNow() + 1, atMs - shiftMs));
  storage.setAlarm = rearm;
  storage.getAlarm = () => getAlarm().then((atMs) => atMs && atMs + shiftMs);
  return rearm;
}

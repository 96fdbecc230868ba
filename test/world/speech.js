import { ModelApiSimulator, modelApiFaults } from "../../simulators/model-apis/index.ts";
import { wavOf } from "../support/sample-files.js";

/** Stands for the body of a request to transcribe, which the simulator does not hand on. */
export const SPEECH = "speech";
const KEY_OF = "secret-speech-key-of-";
const HEADER_BYTES = 44;
const BYTES_A_SECOND = 1000;
const SETTINGS = {
  openai: { path: "/v1" },
  "openai-compatible": { path: "/v1" },
  "workers-ai": { path: "/client/v4", account_id: "account1" },
};

/** A sound file whose first samples spell what is said in it. */
export function recordingOf(words, seconds = 3) {
  const bytes = wavOf(seconds);
  bytes.write(`${words}\0`, HEADER_BYTES);
  return { name: "memo.wav", bytes };
}

/** As Telegram and Slack each mark what its sender has just recorded. */
export const voiceNoteOf = (words, seconds) => ({
  ...recordingOf(words, seconds),
  as: "voice",
  extra: { subtype: "slack_audio" },
});

/** The service that transcribes. `bills()` gives every time a recording was paid for, as `{ tenant, text }`. */
export function speech({ network }) {
  const simulator = new ModelApiSimulator();
  const url = network.serve("speech.test", simulator);
  simulator.transcriptions.hear = (audio) => ({
    text: audio.toString("utf8", HEADER_BYTES, audio.indexOf(0, HEADER_BYTES)),
    seconds: (audio.length - HEADER_BYTES) / BYTES_A_SECOND,
  });
  return {
    simulator,
    secrets: [KEY_OF],
    settingsFor(tenant, kind) {
      const { path, ...more } = SETTINGS[kind];
      return { kind, url: url + path, model: "test-ears", key: KEY_OF + tenant, ...more };
    },
    bills: () => simulator.transcriptions.runs.map(({ key, text }) => ({ tenant: key?.slice(KEY_OF.length), text })),
    misbehave(choose) {
      // An empty transcript could not be traced to its request.
      simulator.faults.decide = () =>
        choose(
          modelApiFaults.filter((fault) => fault !== "empty-answer"),
          SPEECH,
        );
    },
  };
}

// Every sentence that Tollgate itself says in a chat, as Markdown. This file defines the keys and their {placeholders}.
// A sentence that depends on {count} has a form for each plural category. Operators' files name these keys, so a key
// and its placeholders are never renamed.

export const en = {
  // Commands
  help: [
    "Mention me, reply to me, or write `/ask` and your question.",
    "",
    "- `/new` starts a fresh conversation",
    "- `/stop` cancels the questions that are waiting here",
    "- `/retry` asks your last failed question again",
    "- `/why` lists the records behind the last answer",
    "- `/id` shows this room's id",
  ].join("\n"),
  history_kept: {
    one: "Questions, answers and who asked are kept for up to a day, and this bot's operators can read them.",
    other: "Questions, answers and who asked are kept for {count} days, and this bot's operators can read them.",
  },
  slack_command_hint: "Slack keeps a leading / for itself, so write ! in its place, or mention me first.",
  fresh_conversation: "Started a fresh conversation.",
  nothing_to_stop: "There is nothing to stop.",
  stopped_questions: { one: "Stopped {count} question.", other: "Stopped {count} questions." },
  room_id: "This room's id is {room}.",
  speaker_id: "Yours is {speaker}.",
  joined: "This room belongs to {tenant}.",
  test_message: "This is a test message from Tollgate. It needs no reply.",

  // Rooms that have no tenant
  unbound: "I am not set up to answer here yet, so please ask whoever runs me to add this chat.",
  unbound_id: "The room belongs to no team yet: an operator can add it to a tenant's rooms.",
  bad_invitation: "That code is not valid, or has been used or has expired. Please ask for a new one.",

  // Questions that are refused
  suspended: "This assistant has been switched off by its operator.",
  no_text: "I found nothing in that to read. Please write your question out.",
  too_long: "That message is over the limit of {limit}. Please shorten it.",
  too_long_for_runtime: "That message is longer than this assistant can take. Please shorten it.",
  lane_full:
    "The limit of {limit} waiting messages is reached here. This one, and any sent before those are answered, will not be answered.",
  tenant_full:
    "The team's limit of {limit} waiting messages is reached. This one, and any sent before there is room, will not be answered.",
  room_left: "This room's assistant was changed before that was answered. Please ask again.",
  before_restore:
    "That was sent before the assistant was restored from a backup, so it may have been dealt with already. If no answer came, please send it as a new message.",
  room_shared: "I do not answer in a channel that is shared with another organisation.",
  speaker_outside: "I can only answer full members of this workspace here.",

  // Files that the model did not get whole
  file_too_many: "I did not see {name}: a question may have {limit} files at most.",
  file_too_large: "I did not see {name}: a question's files may hold {limit} MiB at most.",
  file_too_many_pages: "I did not see {name}: a question's files may have {limit} pages at most.",
  file_too_long: "I did not see {name}: a question may have {limit} minutes of audio at most.",
  file_too_much_text: "I did not see {name}: it holds too much text.",
  file_unpacks_too_large: "I did not see {name}: it is too large once unpacked.",
  file_unsupported: "I did not see {name}: I cannot read that kind of file.",
  file_image_format: "I did not see {name}: I can only take pictures as JPEG, PNG, GIF or WebP.",
  file_damaged: "I did not see {name}: it is damaged.",
  file_encrypted: "I did not see {name}: it is encrypted with a password.",
  file_mislabelled: "I did not see {name}: its content is not what its name says.",
  file_empty: "I did not see {name}: it is empty.",
  file_external: "I did not see {name}: it is kept at another service.",
  file_gone: "I did not see {name}: it is no longer there.",
  file_not_allowed: "I did not see {name}: I am not allowed to download it.",
  file_not_fetched: "I did not see {name}: it could not be downloaded.",
  file_not_uploaded: "I did not see {name}: it was not uploaded.",
  file_no_room: "I did not see {name}: this team's storage for files is full.",
  file_late: "I did not see {name}: it came after the rest of its album.",
  file_no_images: "I did not see {name}: this assistant's model cannot see pictures.",
  file_image_too_large: "I did not see {name}: it is a larger picture than this assistant's model takes.",
  file_no_text: "I did not see {name}: it has no text, and this assistant's model cannot read scanned pages.",
  file_no_audio: "I did not see {name}: this assistant cannot listen to audio.",
  file_no_speech: "I heard no words in {name}.",
  file_not_transcribed: "I did not hear {name}: it could not be transcribed. Please write it out.",
  file_refused: "I did not see {name}: the model's provider did not accept it.",
  file_cut: "I saw only the start of {name}: it is too long.",
  file_only_pictures:
    "I did not see {name}: it holds only pictures, which I cannot see inside a document. Please send them by themselves.",
  file_pictures: "I read {name}, but did not see its pictures or charts.",

  // The {name} of a file that came with none
  unnamed_photo: "photo",
  unnamed_voice: "voice note",
  unnamed_audio: "audio",
  unnamed_animation: "animation",
  unnamed_video: "video",
  unnamed_video_note: "video note",
  unnamed_file: "file",

  // Questions that fail
  stopped: "This question was stopped before it was answered.",
  unavailable: "The assistant is unavailable at the moment. Please try again later.",
  not_answered: "The assistant could not answer that.",
  interrupted: "The assistant's answer did not arrive, and the question was not run again.",
  restored:
    "The assistant was restored from a backup, and cannot tell whether that was answered. It was not run again.",
  context_full: "This conversation is longer than the model can read, so the next question starts a fresh one.",
  timed_out: "No answer came in time: the limit is {limit}.",
  still_trying: "The model's provider is busy or cannot be reached. I am still trying, and will answer here.",
  stayed_busy: "No answer came in time: the model's provider stayed busy or out of reach.",
  model_declined: "The model declined to answer that.",
  output_limit:
    "The model used up its output limit on reasoning, and had written no answer. Please ask something narrower.",
  over_rate_limit:
    "That is more than the model's provider takes in one request. Please ask more briefly, or start again with `/new`.",
  provider_refused:
    "The assistant is unavailable at the moment: the model's provider refused it, and its operator has to fix that.",

  // Notes under an answer
  cut_short: "This answer reached the length limit and was cut short.",
  broken_off: "This answer was cut short by an error at the model's provider, so it may be incomplete or wrong.",
  restarted_for_records:
    "The records are available now, so I started a fresh conversation. Please repeat anything from before that still matters.",

  // Retry
  retry_button: "Retry",
  trying_again: "Trying again.",
  write_retry: "Write `/retry` to try again.",
  ask_again: "Please ask again.",
  not_your_question: "Only the person who asked can retry that question.",
  retry_gone: "That question has been retried already, or is no longer kept. Please ask it again if you need to.",
  nothing_to_retry: "There is no failed question of yours to retry here.",

  // Approving a tool that writes
  approval_wanted: "Run {tool} on {server} with exactly this?",
  approval_elsewhere:
    "Running {tool} on {server} needs an approval. Nothing is done until then, and this lapses in 24 hours.",
  approval_how: "Write {approve} or {deny}. Nothing is done until then, and this lapses in 24 hours.",
  approve_button: "Approve",
  deny_button: "Deny",
  approved: "Approved.",
  denied: "Denied.",
  nothing_to_approve: "Nothing here is waiting for an approval.",
  approval_gone: "That is no longer waiting: it has been decided or withdrawn, or it has lapsed.",
  approval_which: "Please add the number of the request that you mean: {numbers}.",
  not_an_approver: "You are not one of those who may decide that.",
  approval_withdrawn: "That tool has been changed or removed since it was asked for. Please ask again.",
  write_done: "{name} approved {tool}, and it was carried out.",
  write_failed: "{name} approved {tool}, and it reported a failure.",
  write_not_run: "{name} approved {tool}, but it was not carried out.",
  write_unknown:
    "{name} approved {tool}, but its outcome is unknown: it may or may not have taken effect. I will not send it again, so please check.",
  write_denied: "{name} denied {tool}, so it was not run.",

  // Jobs from a chat. {doing} is one of the keys from job_starting to job_publishing.
  job_help: "- `/job REPOSITORY your task` has a coding agent open a pull request",
  job_none: "Jobs cannot be started from this chat.",
  job_not_listed: "You are not one of those who may start or stop jobs. An operator can add {who} to `from_chat`.",
  job_usage: "Write `/job REPOSITORY your task`. You may use {repositories}.",
  job_unknown_repository:
    "{repository} is not one of your repositories. Write `/job REPOSITORY your task`. You may use {repositories}.",
  job_which_repository: "{repository} could be several repositories. Please name one in full: {repositories}.",
  job_too_many: "The limit of {limit} open jobs is reached here. Please ask again when one has ended.",
  job_wanted: "Start a coding job with exactly this? It is paid for from this team's budget.",
  job_approved: "{name} approved the job. A message of its own shows how it goes.",
  job_status: "**Job {id}** on {repository}: {doing}",
  job_starting: "it is starting.",
  job_paused: "a pause holds it until {until}, and it then starts by itself.",
  job_busy: "it starts when a job ahead of it has ended.",
  job_suspended: "it starts when the operator lets jobs run.",
  job_no_runner: "it waits for a runner, for up to a day. None is connected, or all are busy.",
  job_checkout: "the code is being checked out.",
  job_setup: "`setup` is running.",
  job_agent: "the agent is working.",
  job_verify: "`verify` is running.",
  job_push: "the work is being pushed.",
  job_publishing: "its pull request is being opened.",
  job_so_far: "So far: {cost}",
  job_how: "I will say here how it ends. {stop} stops it.",
  job_ended: "**Job {id}** on {repository} has ended.",
  job_report_cut: "The agent wrote more. An operator can read it in the job's log.",
  job_lost: "I cannot tell how job {id} ended. It was not run again, and an operator has been alerted.",
  job_room_left: "This room's assistant was changed, so the job is no longer shown here. It was not stopped.",
  job_how_to_stop: "To stop a job, add its number: {commands}.",
  job_stopped: "Stopped job {id}.",
  job_past_stopping: "Job {id} has finished its work, so it is too late to stop it.",
  job_not_here: "No job with that number is running from this room.",

  // Budgets. {period}, {budget} and {reset} are filled from the period_, budget_ and reset_ keys.
  team_budget_spent: "This team's {period} {budget} does not cover another question. It resets {reset}.",
  own_budget_spent: "Your {period} {budget} does not cover another question. It resets {reset}.",
  team_budget_busy:
    "This team's {period} {budget} does not cover another question while so much else is running. Please ask again in a few minutes.",
  own_budget_busy:
    "Your {period} {budget} does not cover another question while so much else is running. Please ask again in a few minutes.",
  // The budget of an API key, which all of its visitors share.
  app_budget_spent: "This app's {period} {budget} does not cover another question. It resets {reset}.",
  app_budget_busy:
    "This app's {period} {budget} does not cover another question while so much else is running. Please ask again in a few minutes.",
  team_budget_warning: "This team has used 80% of its {period} {budget}.",
  credit_spent: "This team's credit does not cover another question. Please ask again when more has been added.",
  credit_busy:
    "This team's credit does not cover another question while so much else is running. Please ask again in a few minutes.",
  credit_low: "This team's credit is running low.",
  budget_turns: "question budget",
  budget_turns_per_speaker: "question allowance",
  budget_jobs: "job budget",
  budget_jobs_per_issue: "allowance of jobs for one issue",
  budget_tokens: "token budget",
  budget_usd: "spending budget",
  period_day: "daily",
  period_week: "weekly",
  period_month: "monthly",
  reset_day: "at midnight UTC",
  reset_week: "on Monday (UTC)",
  reset_month: "on the first of the month (UTC)",

  // /why
  part_of_book: {
    one: "{count} record was left out for lack of room, so this answer may be incomplete.",
    other: "{count} records were left out for lack of room, so this answer may be incomplete.",
  },
  why_tools: "The last answer used these tools:",
  why_tool_failed: "it failed",
  why_tool_found: { one: "{count} match", other: "{count} matches" },
  why_passages: {
    one: "The last answer was given {count} passage of the documents:",
    other: "The last answer was given {count} passages of the documents:",
  },
  why_earlier_passages: "It had these passages from earlier in the conversation:",
  why_passages_left_out: "Passages that did not fit: {count}.",
  why_no_passages: "No passage of the documents matched that question.",
  why_unsearched: "The documents could not be searched for that question.",
  why_page: "page {page}",
  why_no_answer: "No answer in this conversation has been given any records.",
  why_none_sent: "No records were sent with the last question.",
  why_sent: {
    one: "The last answer was given {count} record with its question:",
    other: "The last answer was given {count} records with its question:",
  },
  why_updated: "{record}, updated {date}",
  why_more: "and {count} more",
  why_earlier: "It had {count} from earlier in the conversation: {records}.",
  why_outdated: "It had {count} in an earlier copy that may be out of date.",
  why_left_out: "{count} did not fit.",
  why_dropped: "{count} could not be read.",
  why_list_cut: "The store lists only its first 50 accounts.",
  why_unread: "The records could not be read for that question.",
  why_read: "The records were read at {read}.",
  why_imported: "The records were read at {read}, from an import at {imported}.",
  why_stale: "The records were read at {read}, from an import at {imported}, which is out of date.",

  // /share and /confirm
  share_usage: "Write `/share ACCOUNT_ID your note`.",
  share_bad_account: "That is not an account id.",
  share_too_long: "A note may have {limit} bytes, and that has {size}.",
  share_not_plain: "A note is one line, with no invisible characters and no space at either end.",
  share_preview: "This will be added to {account} as a note from {contributor}, for the whole team to see:",
  write_confirm: "Write `/confirm` to add it.",
  confirm_alone: "Write `/confirm` alone. It adds your last shared note, exactly as it was shown.",
  nothing_to_confirm: "There is nothing to confirm. Write `/share ACCOUNT_ID your note` first.",
  note_added: "Added to {account}.",
  note_already_added: "That note is in the records already.",
  note_unknown_account: "No account has that id, so nothing was added.",
  note_refused: "The records did not accept that note, so nothing was added.",
  note_in_doubt: "I could not tell whether the note was added. Write `/confirm` again: it cannot be added twice.",

  // Units
  seconds: { one: "{count} second", other: "{count} seconds" },
  minutes: { one: "{count} minute", other: "{count} minutes" },
  bytes: "{count} bytes",
} as const;

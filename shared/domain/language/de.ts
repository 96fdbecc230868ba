// German. Translated from en.ts by a language model, and not reviewed by a native speaker.

import type { Catalogue } from "./words.ts";

export const de: Catalogue = {
  // Commands
  help: [
    "Erwähnen Sie mich, antworten Sie mir oder schreiben Sie `/ask` und Ihre Frage.",
    "",
    "- `/new` beginnt ein neues Gespräch",
    "- `/stop` bricht die Fragen ab, die hier warten",
    "- `/retry` stellt Ihre letzte fehlgeschlagene Frage erneut",
    "- `/why` nennt die Datensätze hinter der letzten Antwort",
    "- `/id` zeigt die ID dieses Chats",
  ].join("\n"),
  history_kept: {
    one: "Fragen, Antworten und wer gefragt hat, werden bis zu einem Tag gespeichert. Die Betreiber dieses Bots können sie lesen.",
    other:
      "Fragen, Antworten und wer gefragt hat, werden {count} Tage gespeichert. Die Betreiber dieses Bots können sie lesen.",
  },
  slack_command_hint:
    "Slack reserviert ein / am Anfang für sich. Schreiben Sie stattdessen ! oder erwähnen Sie mich zuerst.",
  fresh_conversation: "Ein neues Gespräch hat begonnen.",
  nothing_to_stop: "Es gibt nichts abzubrechen.",
  stopped_questions: { one: "{count} Frage abgebrochen.", other: "{count} Fragen abgebrochen." },
  room_id: "Die ID dieses Chats ist {room}.",
  speaker_id: "Ihre ist {speaker}.",
  joined: "Dieser Chat gehört zu {tenant}.",
  test_message: "Dies ist eine Testnachricht von Tollgate. Sie brauchen nicht zu antworten.",

  // Rooms that have no tenant
  unbound: "Ich bin hier noch nicht eingerichtet, bitten Sie also meinen Betreiber, diesen Chat hinzuzufügen.",
  unbound_id: "Der Chat gehört noch zu keinem Team. Der Betreiber kann ihn einem Team zuordnen.",
  bad_invitation: "Dieser Code ist ungültig, bereits verwendet oder abgelaufen. Bitte fordern Sie einen neuen an.",

  // Questions that are refused
  suspended: "Dieser Assistent wurde vom Betreiber abgeschaltet.",
  no_text: "Darin habe ich nichts gefunden, was ich lesen kann. Bitte schreiben Sie Ihre Frage als Text.",
  too_long: "Diese Nachricht überschreitet die Grenze von {limit}. Bitte kürzen Sie sie.",
  too_long_for_runtime: "Diese Nachricht ist für diesen Assistenten zu lang. Bitte kürzen Sie sie.",
  lane_full:
    "Die Grenze von {limit} wartenden Nachrichten ist hier erreicht. Diese und alle weiteren bleiben unbeantwortet, solange die wartenden nicht beantwortet sind.",
  tenant_full:
    "Die Grenze des Teams von {limit} wartenden Nachrichten ist erreicht. Diese und alle weiteren bleiben unbeantwortet, solange kein Platz frei ist.",
  room_left: "Der Assistent dieses Chats wurde gewechselt, bevor die Antwort kam. Bitte fragen Sie noch einmal.",
  before_restore:
    "Das wurde gesendet, bevor der Assistent aus einer Sicherung wiederhergestellt wurde, und ist vielleicht schon erledigt. Falls keine Antwort kam, senden Sie es bitte als neue Nachricht.",
  room_shared: "Ich antworte nicht in einem Channel, der mit einer anderen Organisation geteilt wird.",
  speaker_outside: "Ich kann hier nur vollwertigen Mitgliedern dieses Workspace antworten.",

  file_too_many: "Ich habe {name} nicht gesehen: Eine Frage darf höchstens {limit} Dateien haben.",
  file_too_large:
    "Ich habe {name} nicht gesehen: Die Dateien einer Frage dürfen zusammen höchstens {limit} MiB groß sein.",
  file_too_many_pages:
    "Ich habe {name} nicht gesehen: Die Dateien einer Frage dürfen zusammen höchstens {limit} Seiten haben.",
  file_too_long: "Ich habe {name} nicht gesehen: Eine Frage darf höchstens {limit} Minuten Audio haben.",
  file_too_much_text: "Ich habe {name} nicht gesehen: Die Datei enthält zu viel Text.",
  file_unpacks_too_large: "Ich habe {name} nicht gesehen: Die Datei ist entpackt zu groß.",
  file_unsupported: "Ich habe {name} nicht gesehen: Diese Art von Datei kann ich nicht lesen.",
  file_image_format: "Ich habe {name} nicht gesehen: Bilder kann ich nur als JPEG, PNG, GIF oder WebP annehmen.",
  file_damaged: "Ich habe {name} nicht gesehen: Die Datei ist beschädigt.",
  file_encrypted: "Ich habe {name} nicht gesehen: Die Datei ist mit einem Passwort verschlüsselt.",
  file_mislabelled: "Ich habe {name} nicht gesehen: Der Inhalt passt nicht zum Namen.",
  file_empty: "Ich habe {name} nicht gesehen: Die Datei ist leer.",
  file_external: "Ich habe {name} nicht gesehen: Die Datei liegt bei einem anderen Dienst.",
  file_gone: "Ich habe {name} nicht gesehen: Die Datei ist nicht mehr vorhanden.",
  file_not_allowed: "Ich habe {name} nicht gesehen: Ich darf die Datei nicht herunterladen.",
  file_not_fetched: "Ich habe {name} nicht gesehen: Die Datei ließ sich nicht herunterladen.",
  file_not_uploaded: "Ich habe {name} nicht gesehen: Die Datei wurde nicht hochgeladen.",
  file_no_room: "Ich habe {name} nicht gesehen: Der Dateispeicher dieses Teams ist voll.",
  file_late: "Ich habe {name} nicht gesehen: Die Datei kam erst nach dem Rest des Albums an.",
  file_no_images: "Ich habe {name} nicht gesehen: Das Modell dieses Assistenten kann keine Bilder sehen.",
  file_image_too_large: "Ich habe {name} nicht gesehen: Das Bild ist zu groß für das Modell dieses Assistenten.",
  file_no_text:
    "Ich habe {name} nicht gesehen: Die Datei enthält keinen Text, und das Modell dieses Assistenten kann keine gescannten Seiten lesen.",
  file_no_audio: "Ich habe {name} nicht gesehen: Dieser Assistent kann kein Audio anhören.",
  file_no_speech: "Ich habe in {name} keine Worte gehört.",
  file_not_transcribed:
    "Ich habe {name} nicht gehört: Die Aufnahme ließ sich nicht transkribieren. Bitte den Inhalt als Text senden.",
  file_refused: "Ich habe {name} nicht gesehen: Der Anbieter des Modells hat die Datei nicht angenommen.",
  file_cut: "Ich habe nur den Anfang von {name} gesehen: Die Datei ist zu lang.",
  file_only_pictures:
    "Ich habe {name} nicht gesehen: Die Datei enthält nur Bilder, und die kann ich in einem Dokument nicht sehen. Bitte einzeln senden.",
  file_pictures: "Ich habe {name} gelesen, aber die Bilder und Diagramme darin nicht gesehen.",
  unnamed_photo: "Foto",
  unnamed_voice: "Sprachnachricht",
  unnamed_audio: "Audiodatei",
  unnamed_animation: "Animation",
  unnamed_video: "Video",
  unnamed_video_note: "Videonachricht",
  unnamed_file: "Datei",

  // Questions that fail
  stopped: "Diese Frage wurde abgebrochen, bevor sie beantwortet war.",
  unavailable: "Der Assistent ist zurzeit nicht verfügbar. Bitte versuchen Sie es später noch einmal.",
  not_answered: "Der Assistent konnte das nicht beantworten.",
  interrupted: "Die Antwort des Assistenten ist nicht angekommen, und die Frage wurde nicht erneut gestellt.",
  restored:
    "Der Assistent wurde aus einer Sicherung wiederhergestellt und weiß nicht, ob das beantwortet wurde. Die Frage wurde nicht erneut gestellt.",
  context_full: "Dieses Gespräch ist länger, als das Modell lesen kann. Mit der nächsten Frage beginnt ein neues.",
  timed_out: "Es kam nicht rechtzeitig eine Antwort: Das Zeitlimit beträgt {limit}.",
  still_trying:
    "Der Anbieter des Modells ist ausgelastet oder nicht erreichbar. Ich versuche es weiter und antworte hier.",
  stayed_busy: "Es kam nicht rechtzeitig eine Antwort: Der Anbieter des Modells blieb ausgelastet oder unerreichbar.",
  model_declined: "Das Modell hat es abgelehnt, darauf zu antworten.",
  output_limit:
    "Das Modell hat sein Ausgabelimit beim Nachdenken aufgebraucht und keine Antwort geschrieben. Bitte grenzen Sie die Frage ein.",
  over_rate_limit:
    "Das ist mehr, als der Anbieter des Modells in einer Anfrage annimmt. Bitte fragen Sie kürzer oder beginnen Sie mit `/new` von vorn.",
  provider_refused:
    "Der Assistent ist zurzeit nicht verfügbar: Der Anbieter des Modells hat ihn abgewiesen, und der Betreiber muss das beheben.",

  // Notes under an answer
  cut_short: "Diese Antwort hat die Höchstlänge erreicht und wurde abgeschnitten.",
  broken_off:
    "Diese Antwort brach wegen einer Störung beim Anbieter des Modells ab und kann unvollständig oder falsch sein.",
  restarted_for_records:
    "Die Datensätze sind jetzt verfügbar, daher habe ich ein neues Gespräch begonnen. Bitte wiederholen Sie, was von vorher noch wichtig ist.",

  // Retry
  retry_button: "Erneut versuchen",
  trying_again: "Ich versuche es erneut.",
  write_retry: "Schreiben Sie `/retry`, um es erneut zu versuchen.",
  ask_again: "Bitte fragen Sie noch einmal.",
  not_your_question: "Nur wer die Frage gestellt hat, kann sie wiederholen.",
  retry_gone:
    "Diese Frage wurde bereits wiederholt oder ist nicht mehr gespeichert. Bitte stellen Sie sie bei Bedarf neu.",
  nothing_to_retry: "Hier gibt es keine fehlgeschlagene Frage von Ihnen, die sich wiederholen ließe.",

  // Budgets. Every budget_ noun is neuter, so that one article and one ending fit them all.
  approval_wanted: "Soll {tool} auf {server} genau hiermit ausgeführt werden?",
  approval_elsewhere:
    "Um {tool} auf {server} auszuführen, ist eine Freigabe nötig. Bis dahin geschieht nichts, und nach 24 Stunden verfällt die Anfrage.",
  approval_how:
    "Schreiben Sie {approve} oder {deny}. Bis dahin geschieht nichts, und nach 24 Stunden verfällt die Anfrage.",
  approve_button: "Freigeben",
  deny_button: "Ablehnen",
  approved: "Freigegeben.",
  denied: "Abgelehnt.",
  nothing_to_approve: "Hier wartet nichts auf eine Freigabe.",
  approval_gone: "Das wartet nicht mehr: Es wurde entschieden oder zurückgezogen, oder es ist verfallen.",
  approval_which: "Bitte nennen Sie die Nummer der gemeinten Anfrage: {numbers}.",
  not_an_approver: "Sie gehören nicht zu denen, die das entscheiden dürfen.",
  approval_withdrawn: "Dieses Werkzeug wurde seit der Anfrage geändert oder entfernt. Bitte fragen Sie noch einmal.",
  write_done: "{name} hat {tool} freigegeben, und es wurde ausgeführt.",
  write_failed: "{name} hat {tool} freigegeben, und es hat einen Fehler gemeldet.",
  write_not_run: "{name} hat {tool} freigegeben, aber es wurde nicht ausgeführt.",
  write_unknown:
    "{name} hat {tool} freigegeben, aber ich weiß nicht, ob es ausgeführt wurde. Ich sende es nicht erneut, bitte prüfen Sie es.",
  write_denied: "{name} hat {tool} abgelehnt, daher wurde es nicht ausgeführt.",

  // Jobs from a chat
  job_help: "- `/job REPOSITORY Ihre Aufgabe` lässt einen Coding-Agenten einen Pull Request öffnen",
  job_none: "Aus diesem Chat lassen sich keine Jobs starten.",
  job_not_listed:
    "Sie gehören nicht zu denen, die Jobs starten oder abbrechen dürfen. Ein Betreiber kann {who} in `from_chat` eintragen.",
  job_usage: "Schreiben Sie `/job REPOSITORY Ihre Aufgabe`. Zur Wahl stehen {repositories}.",
  job_unknown_repository:
    "{repository} ist keines Ihrer Repositorys. Schreiben Sie `/job REPOSITORY Ihre Aufgabe`. Zur Wahl stehen {repositories}.",
  job_which_repository:
    "{repository} passt auf mehrere Repositorys. Bitte nennen Sie eines vollständig: {repositories}.",
  job_too_many:
    "Hier ist die Grenze von {limit} offenen Jobs erreicht. Bitte fragen Sie erneut, wenn einer beendet ist.",
  job_wanted: "Soll ein Coding-Job genau hiermit gestartet werden? Er wird aus dem Budget dieses Teams bezahlt.",
  job_approved: "{name} hat den Job freigegeben. Eine eigene Nachricht zeigt seinen Verlauf.",
  job_status: "**Job {id}** in {repository}: {doing}",
  job_starting: "Er startet.",
  job_paused: "Eine Pause hält ihn bis {until} an, dann startet er von selbst.",
  job_busy: "Er startet, wenn ein früherer Job beendet ist.",
  job_suspended: "Er startet, wenn der Betreiber Jobs wieder zulässt.",
  job_no_runner: "Er wartet bis zu einem Tag auf einen Runner. Keiner ist verbunden, oder alle sind belegt.",
  job_checkout: "Der Code wird ausgecheckt.",
  job_setup: "`setup` läuft.",
  job_agent: "Der Agent arbeitet.",
  job_verify: "`verify` läuft.",
  job_push: "Die Änderungen werden gepusht.",
  job_publishing: "Sein Pull Request wird geöffnet.",
  job_so_far: "Bisher: {cost}",
  job_how: "Ich melde hier, wie er endet. {stop} bricht ihn ab.",
  job_ended: "**Job {id}** in {repository} ist beendet.",
  job_report_cut: "Der Agent hat mehr geschrieben. Ein Betreiber kann es im Protokoll des Jobs lesen.",
  job_lost: "Ich weiß nicht, wie Job {id} endete. Er wurde nicht wiederholt, und ein Betreiber wurde benachrichtigt.",
  job_room_left:
    "Der Assistent dieses Chats wurde gewechselt, daher wird der Job hier nicht mehr gezeigt. Er wurde nicht abgebrochen.",
  job_how_to_stop: "Um einen Job abzubrechen, nennen Sie seine Nummer: {commands}.",
  job_stopped: "Job {id} wurde abgebrochen.",
  job_past_stopping: "Job {id} hat seine Arbeit beendet und lässt sich nicht mehr abbrechen.",
  job_not_here: "Aus diesem Chat läuft kein Job mit dieser Nummer.",

  team_budget_spent:
    "Das {period} {budget} dieses Teams reicht für keine weitere Frage. Es wird {reset} zurückgesetzt.",
  own_budget_spent: "Das {period} {budget} für Sie reicht für keine weitere Frage. Es wird {reset} zurückgesetzt.",
  team_budget_busy:
    "Das {period} {budget} dieses Teams reicht für keine weitere Frage, solange so viel anderes läuft. Bitte fragen Sie in ein paar Minuten noch einmal.",
  own_budget_busy:
    "Das {period} {budget} für Sie reicht für keine weitere Frage, solange so viel anderes läuft. Bitte fragen Sie in ein paar Minuten noch einmal.",
  app_budget_spent: "Das {period} {budget} dieser App reicht für keine weitere Frage. Es wird {reset} zurückgesetzt.",
  app_budget_busy:
    "Das {period} {budget} dieser App reicht für keine weitere Frage, solange so viel anderes läuft. Bitte fragen Sie in ein paar Minuten noch einmal.",
  team_budget_warning: "Das {period} {budget} dieses Teams ist zu 80 % verbraucht.",
  credit_spent:
    "Das Guthaben dieses Teams reicht für keine weitere Frage. Bitte fragen Sie noch einmal, wenn es aufgeladen wurde.",
  credit_busy:
    "Das Guthaben dieses Teams reicht für keine weitere Frage, solange so viel anderes läuft. Bitte fragen Sie in ein paar Minuten noch einmal.",
  credit_low: "Das Guthaben dieses Teams geht zur Neige.",
  budget_turns: "Fragenbudget",
  budget_turns_per_speaker: "Fragenkontingent",
  budget_jobs: "Job-Budget",
  budget_jobs_per_issue: "Job-Kontingent pro Issue",
  budget_tokens: "Token-Budget",
  budget_usd: "Ausgabenbudget",
  period_day: "tägliche",
  period_week: "wöchentliche",
  period_month: "monatliche",
  reset_day: "um Mitternacht (UTC)",
  reset_week: "am Montag (UTC)",
  reset_month: "am Monatsersten (UTC)",

  // /why
  part_of_book: {
    one: "Aus Platzmangel wurde {count} Datensatz weggelassen. Diese Antwort kann daher unvollständig sein.",
    other: "Aus Platzmangel wurden {count} Datensätze weggelassen. Diese Antwort kann daher unvollständig sein.",
  },
  why_tools: "Die letzte Antwort hat diese Werkzeuge benutzt:",
  why_tool_failed: "fehlgeschlagen",
  why_tool_found: "{count} Treffer",
  why_passages: {
    one: "Mit der letzten Frage wurde {count} Textstelle aus den Dokumenten mitgegeben:",
    other: "Mit der letzten Frage wurden {count} Textstellen aus den Dokumenten mitgegeben:",
  },
  why_earlier_passages: "Diese Textstellen waren aus dem bisherigen Gespräch bekannt:",
  why_passages_left_out: "Aus Platzmangel weggelassene Textstellen: {count}.",
  why_no_passages: "Zu dieser Frage passte keine Textstelle der Dokumente.",
  why_unsearched: "Die Dokumente konnten für diese Frage nicht durchsucht werden.",
  why_page: "Seite {page}",
  why_no_answer: "Keiner Antwort in diesem Gespräch lagen Datensätze vor.",
  why_none_sent: "Mit der letzten Frage wurden keine Datensätze mitgegeben.",
  why_sent: {
    one: "Mit der letzten Frage wurde {count} Datensatz mitgegeben:",
    other: "Mit der letzten Frage wurden {count} Datensätze mitgegeben:",
  },
  why_updated: "{record}, aktualisiert am {date}",
  why_more: "und {count} mehr",
  why_earlier: "Aus dem bisherigen Gespräch bekannt ({count}): {records}.",
  why_outdated: "Nur in einer früheren, vielleicht veralteten Fassung bekannt: {count}.",
  why_left_out: "Aus Platzmangel weggelassen: {count}.",
  why_dropped: "Nicht lesbar: {count}.",
  why_list_cut: "Die Datenquelle listet nur ihre ersten 50 Konten auf.",
  why_unread: "Die Datensätze konnten für diese Frage nicht gelesen werden.",
  why_read: "Die Datensätze wurden am {read} gelesen.",
  why_imported: "Die Datensätze wurden am {read} gelesen, aus einem Import vom {imported}.",
  why_stale: "Die Datensätze wurden am {read} gelesen, aus einem veralteten Import vom {imported}.",

  // /share and /confirm
  share_usage: "Schreiben Sie `/share KONTO_ID Ihre Notiz`.",
  share_bad_account: "Das ist keine Konto-ID.",
  share_too_long: "Eine Notiz darf {limit} Bytes haben, diese hat {size}.",
  share_not_plain: "Eine Notiz ist eine Zeile, ohne unsichtbare Zeichen und ohne Leerzeichen am Anfang oder Ende.",
  share_preview: "Dies wird bei {account} als Notiz von {contributor} hinzugefügt, sichtbar für das ganze Team:",
  write_confirm: "Schreiben Sie `/confirm`, um sie hinzuzufügen.",
  confirm_alone:
    "Schreiben Sie nur `/confirm`. Das fügt Ihre zuletzt geteilte Notiz genau so hinzu, wie sie angezeigt wurde.",
  nothing_to_confirm: "Es gibt nichts zu bestätigen. Schreiben Sie zuerst `/share KONTO_ID Ihre Notiz`.",
  note_added: "Bei {account} hinzugefügt.",
  note_already_added: "Diese Notiz steht bereits in den Datensätzen.",
  note_unknown_account: "Kein Konto hat diese ID, daher wurde nichts hinzugefügt.",
  note_refused: "Die Datenquelle hat diese Notiz nicht angenommen, daher wurde nichts hinzugefügt.",
  note_in_doubt:
    "Ich konnte nicht feststellen, ob die Notiz hinzugefügt wurde. Schreiben Sie noch einmal `/confirm`: Sie kann nicht doppelt hinzugefügt werden.",

  // Units
  seconds: { one: "{count} Sekunde", other: "{count} Sekunden" },
  minutes: { one: "{count} Minute", other: "{count} Minuten" },
  bytes: "{count} Bytes",
};

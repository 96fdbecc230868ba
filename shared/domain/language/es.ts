// Spanish. Translated from en.ts by a language model, and not reviewed by a native speaker.

import type { Catalogue } from "./words.ts";

export const es: Catalogue = {
  // Commands
  help: [
    "Mencióneme, respóndame o escriba `/ask` y su pregunta.",
    "",
    "- `/new` empieza una conversación nueva",
    "- `/stop` cancela las preguntas que esperan aquí",
    "- `/retry` repite su última pregunta fallida",
    "- `/why` muestra los registros en que se basó la última respuesta",
    "- `/id` muestra el identificador de este chat",
  ].join("\n"),
  history_kept: {
    one: "Las preguntas, las respuestas y quién preguntó se guardan hasta un día, y los operadores de este bot pueden leerlas.",
    other:
      "Las preguntas, las respuestas y quién preguntó se guardan {count} días, y los operadores de este bot pueden leerlas.",
  },
  slack_command_hint: "Slack se reserva la / inicial, así que escriba ! en su lugar o mencióneme primero.",
  fresh_conversation: "Ha empezado una conversación nueva.",
  nothing_to_stop: "No hay nada que cancelar.",
  stopped_questions: { one: "Se canceló {count} pregunta.", other: "Se cancelaron {count} preguntas." },
  room_id: "El identificador de este chat es {room}.",
  speaker_id: "El de usted es {speaker}.",
  joined: "Este chat pertenece a {tenant}.",
  test_message: "Este es un mensaje de prueba de Tollgate. No hace falta responder.",

  // Rooms that have no tenant
  unbound: "Aún no estoy configurado para responder aquí, así que pida a quien me administra que añada este chat.",
  unbound_id: "El chat aún no pertenece a ningún equipo: un operador puede asignarlo a uno.",
  bad_invitation: "Ese código no es válido, ya se usó o ha caducado. Pida uno nuevo.",

  // Questions that are refused
  suspended: "El operador ha desactivado este asistente.",
  no_text: "No he encontrado nada que pueda leer. Escriba su pregunta, por favor.",
  too_long: "Ese mensaje supera el límite de {limit}. Acórtelo, por favor.",
  too_long_for_runtime: "Ese mensaje es más largo de lo que admite este asistente. Acórtelo, por favor.",
  lane_full:
    "Aquí se alcanzó el límite de {limit} mensajes en espera. No se responderá a este ni a los que se envíen antes de que aquellos tengan respuesta.",
  tenant_full:
    "El equipo alcanzó su límite de {limit} mensajes en espera. No se responderá a este ni a los que se envíen antes de que haya espacio.",
  room_left: "El asistente de este chat cambió antes de que hubiera respuesta. Vuelva a preguntar, por favor.",
  before_restore:
    "Eso se envió antes de restaurar el asistente desde una copia de seguridad, así que quizá ya se atendió. Si no llegó respuesta, envíelo como un mensaje nuevo.",
  room_shared: "No respondo en un canal compartido con otra organización.",
  speaker_outside: "Aquí solo puedo responder a los miembros de pleno derecho de este espacio de trabajo.",

  file_too_many: "No he visto {name}: una pregunta puede tener {limit} archivos como máximo.",
  file_too_large: "No he visto {name}: los archivos de una pregunta pueden ocupar {limit} MiB como máximo.",
  file_too_many_pages: "No he visto {name}: los archivos de una pregunta pueden tener {limit} páginas como máximo.",
  file_too_long: "No he visto {name}: una pregunta puede tener {limit} minutos de audio como máximo.",
  file_too_much_text: "No he visto {name}: contiene demasiado texto.",
  file_unpacks_too_large: "No he visto {name}: es demasiado grande una vez descomprimido.",
  file_unsupported: "No he visto {name}: no puedo leer ese tipo de archivo.",
  file_image_format: "No he visto {name}: solo acepto imágenes en JPEG, PNG, GIF o WebP.",
  file_damaged: "No he visto {name}: está dañado.",
  file_encrypted: "No he visto {name}: está cifrado con una contraseña.",
  file_mislabelled: "No he visto {name}: su contenido no es el que indica su nombre.",
  file_empty: "No he visto {name}: está vacío.",
  file_external: "No he visto {name}: está guardado en otro servicio.",
  file_gone: "No he visto {name}: ya no existe.",
  file_not_allowed: "No he visto {name}: no tengo permiso para descargarlo.",
  file_not_fetched: "No he visto {name}: no se pudo descargar.",
  file_not_uploaded: "No he visto {name}: no se ha subido.",
  file_no_room: "No he visto {name}: el almacenamiento de archivos de este equipo está lleno.",
  file_late: "No he visto {name}: llegó después del resto de su álbum.",
  file_no_images: "No he visto {name}: el modelo de este asistente no puede ver imágenes.",
  file_image_too_large: "No he visto {name}: la imagen es demasiado grande para el modelo de este asistente.",
  file_no_text:
    "No he visto {name}: no contiene texto, y el modelo de este asistente no puede leer páginas escaneadas.",
  file_no_audio: "No he visto {name}: este asistente no puede escuchar audio.",
  file_no_speech: "No he oído ninguna palabra en {name}.",
  file_not_transcribed: "No he oído {name}: no se pudo transcribir. Por favor, envía su contenido por escrito.",
  file_refused: "No he visto {name}: el proveedor del modelo no lo ha aceptado.",
  file_cut: "Solo he visto el principio de {name}: es demasiado largo.",
  file_only_pictures:
    "No he visto {name}: solo contiene imágenes, y no puedo verlas dentro de un documento. Hay que enviarlas por separado.",
  file_pictures: "He leído {name}, pero no he visto sus imágenes ni sus gráficos.",
  unnamed_photo: "foto",
  unnamed_voice: "nota de voz",
  unnamed_audio: "audio",
  unnamed_animation: "animación",
  unnamed_video: "vídeo",
  unnamed_video_note: "videomensaje",
  unnamed_file: "archivo",

  // Questions that fail
  stopped: "Esta pregunta se canceló antes de tener respuesta.",
  unavailable: "El asistente no está disponible en este momento. Inténtelo de nuevo más tarde.",
  not_answered: "El asistente no pudo responder a eso.",
  interrupted: "La respuesta del asistente no llegó, y la pregunta no se repitió.",
  restored:
    "El asistente se restauró desde una copia de seguridad y no sabe si eso se respondió. La pregunta no se repitió.",
  context_full:
    "Esta conversación es más larga de lo que el modelo puede leer, así que la próxima pregunta empezará una nueva.",
  timed_out: "No llegó una respuesta a tiempo: el límite es de {limit}.",
  still_trying: "El proveedor del modelo está saturado o no responde. Sigo intentándolo y responderé aquí.",
  stayed_busy: "No llegó una respuesta a tiempo: el proveedor del modelo siguió saturado o inaccesible.",
  model_declined: "El modelo se negó a responder a eso.",
  output_limit:
    "El modelo agotó su límite de salida razonando y no escribió ninguna respuesta. Pregunte algo más concreto.",
  over_rate_limit:
    "Eso es más de lo que el proveedor del modelo acepta en una solicitud. Pregunte con más brevedad o empiece de nuevo con `/new`.",
  provider_refused:
    "El asistente no está disponible en este momento: el proveedor del modelo lo rechazó y su operador debe solucionarlo.",

  // Notes under an answer
  cut_short: "Esta respuesta alcanzó el límite de longitud y quedó cortada.",
  broken_off:
    "Esta respuesta se cortó por un fallo del proveedor del modelo, así que puede estar incompleta o ser incorrecta.",
  restarted_for_records:
    "Los registros ya están disponibles, así que empecé una conversación nueva. Repita lo anterior que siga siendo importante.",

  // Retry
  retry_button: "Reintentar",
  trying_again: "Lo intento de nuevo.",
  write_retry: "Escriba `/retry` para intentarlo de nuevo.",
  ask_again: "Vuelva a preguntar, por favor.",
  not_your_question: "Solo quien hizo esa pregunta puede reintentarla.",
  retry_gone: "Esa pregunta ya se reintentó o ya no se conserva. Vuelva a hacerla si lo necesita.",
  nothing_to_retry: "Aquí no hay ninguna pregunta fallida suya que reintentar.",

  // Budgets. Every budget_ noun is masculine, so that one article and one ending fit them all.
  approval_wanted: "¿Ejecutar {tool} en {server} exactamente con esto?",
  approval_elsewhere:
    "Ejecutar {tool} en {server} requiere una aprobación. Hasta entonces no se hace nada, y la solicitud caduca en 24 horas.",
  approval_how: "Escriba {approve} o {deny}. Hasta entonces no se hace nada, y la solicitud caduca en 24 horas.",
  approve_button: "Aprobar",
  deny_button: "Rechazar",
  approved: "Aprobado.",
  denied: "Rechazado.",
  nothing_to_approve: "Aquí no hay nada pendiente de aprobación.",
  approval_gone: "Eso ya no está pendiente: se ha decidido, se ha retirado o ha caducado.",
  approval_which: "Añada el número de la solicitud a la que se refiere: {numbers}.",
  not_an_approver: "Usted no está entre quienes pueden decidir eso.",
  approval_withdrawn: "Esa herramienta ha cambiado o se ha quitado desde la solicitud. Vuelva a preguntar.",
  write_done: "{name} aprobó {tool}, y se ejecutó.",
  write_failed: "{name} aprobó {tool}, y la herramienta informó de un fallo.",
  write_not_run: "{name} aprobó {tool}, pero no se ejecutó.",
  write_unknown: "{name} aprobó {tool}, pero no sé si se ejecutó. No lo enviaré de nuevo, así que compruébelo.",
  write_denied: "{name} rechazó {tool}, así que no se ejecutó.",

  // Jobs from a chat
  job_help: "- `/job REPOSITORIO su tarea` encarga un pull request a un agente de programación",
  job_none: "Desde este chat no se pueden iniciar trabajos.",
  job_not_listed:
    "Usted no está entre quienes pueden iniciar o cancelar trabajos. Un operador puede añadir {who} a `from_chat`.",
  job_usage: "Escriba `/job REPOSITORIO su tarea`. Puede usar {repositories}.",
  job_unknown_repository:
    "{repository} no es uno de sus repositorios. Escriba `/job REPOSITORIO su tarea`. Puede usar {repositories}.",
  job_which_repository:
    "{repository} puede ser varios repositorios. Indique uno con su nombre completo: {repositories}.",
  job_too_many: "Aquí se ha alcanzado el límite de {limit} trabajos abiertos. Vuelva a pedirlo cuando termine alguno.",
  job_wanted: "¿Iniciar un trabajo de programación exactamente con esto? Se paga con el presupuesto de este equipo.",
  job_approved: "{name} aprobó el trabajo. Un mensaje aparte muestra cómo avanza.",
  job_status: "**Trabajo {id}** en {repository}: {doing}",
  job_starting: "está empezando.",
  job_paused: "una pausa lo retiene hasta {until}, y entonces empezará solo.",
  job_busy: "empezará cuando termine un trabajo anterior.",
  job_suspended: "empezará cuando el operador vuelva a permitir trabajos.",
  job_no_runner: "espera un runner, un día como máximo. No hay ninguno conectado, o todos están ocupados.",
  job_checkout: "se está descargando el código.",
  job_setup: "se está ejecutando `setup`.",
  job_agent: "el agente está trabajando.",
  job_verify: "se está ejecutando `verify`.",
  job_push: "se están subiendo los cambios.",
  job_publishing: "se está abriendo su pull request.",
  job_so_far: "Hasta ahora: {cost}",
  job_how: "Aquí diré cómo termina. {stop} lo cancela.",
  job_ended: "El **trabajo {id}** en {repository} ha terminado.",
  job_report_cut: "El agente escribió más. Un operador puede leerlo en el registro del trabajo.",
  job_lost: "No sé cómo terminó el trabajo {id}. No se repitió, y se ha avisado a un operador.",
  job_room_left: "El asistente de este chat ha cambiado, así que el trabajo ya no se muestra aquí. No se ha cancelado.",
  job_how_to_stop: "Para cancelar un trabajo, añada su número: {commands}.",
  job_stopped: "Se ha cancelado el trabajo {id}.",
  job_past_stopping: "El trabajo {id} ya ha hecho su tarea, así que es tarde para cancelarlo.",
  job_not_here: "No hay ningún trabajo de este chat en curso con ese número.",

  team_budget_spent: "El {budget} {period} de este equipo no alcanza para otra pregunta. Se restablece {reset}.",
  own_budget_spent: "Su {budget} {period} no alcanza para otra pregunta. Se restablece {reset}.",
  team_budget_busy:
    "El {budget} {period} de este equipo no alcanza para otra pregunta mientras haya tanto en curso. Vuelva a preguntar en unos minutos.",
  own_budget_busy:
    "Su {budget} {period} no alcanza para otra pregunta mientras haya tanto en curso. Vuelva a preguntar en unos minutos.",
  app_budget_spent: "El {budget} {period} de esta aplicación no alcanza para otra pregunta. Se restablece {reset}.",
  app_budget_busy:
    "El {budget} {period} de esta aplicación no alcanza para otra pregunta mientras haya tanto en curso. Vuelva a preguntar en unos minutos.",
  team_budget_warning: "Este equipo ha usado el 80 % de su {budget} {period}.",
  credit_spent: "El saldo de este equipo no alcanza para otra pregunta. Vuelva a preguntar cuando se haya recargado.",
  credit_busy:
    "El saldo de este equipo no alcanza para otra pregunta mientras haya tanto en curso. Vuelva a preguntar en unos minutos.",
  credit_low: "Al equipo le queda poco saldo.",
  budget_turns: "presupuesto de preguntas",
  budget_turns_per_speaker: "cupo de preguntas",
  budget_jobs: "presupuesto de tareas",
  budget_jobs_per_issue: "cupo de tareas por incidencia",
  budget_tokens: "presupuesto de tokens",
  budget_usd: "presupuesto de gasto",
  period_day: "diario",
  period_week: "semanal",
  period_month: "mensual",
  reset_day: "a medianoche (UTC)",
  reset_week: "el lunes (UTC)",
  reset_month: "el primer día del mes (UTC)",

  // /why
  part_of_book: {
    one: "Se omitió {count} registro por falta de espacio, así que esta respuesta puede estar incompleta.",
    other: "Se omitieron {count} registros por falta de espacio, así que esta respuesta puede estar incompleta.",
  },
  why_tools: "La última respuesta usó estas herramientas:",
  why_tool_failed: "falló",
  why_tool_found: { one: "{count} coincidencia", other: "{count} coincidencias" },
  why_passages: {
    one: "La última respuesta recibió {count} pasaje de los documentos:",
    other: "La última respuesta recibió {count} pasajes de los documentos:",
  },
  why_earlier_passages: "Ya tenía estos pasajes de antes en la conversación:",
  why_passages_left_out: "Pasajes omitidos por falta de espacio: {count}.",
  why_no_passages: "Ningún pasaje de los documentos coincidió con esa pregunta.",
  why_unsearched: "No se pudo buscar en los documentos para esa pregunta.",
  why_page: "página {page}",
  why_no_answer: "Ninguna respuesta de esta conversación ha recibido registros.",
  why_none_sent: "La última respuesta no recibió registros con su pregunta.",
  why_sent: {
    one: "La última respuesta recibió {count} registro con su pregunta:",
    other: "La última respuesta recibió {count} registros con su pregunta:",
  },
  why_updated: "{record}, actualizado el {date}",
  why_more: "y {count} más",
  why_earlier: "Ya tenía {count} de antes en la conversación: {records}.",
  why_outdated: "Tenía {count} en una copia anterior que puede estar desactualizada.",
  why_left_out: "Omitidos por falta de espacio: {count}.",
  why_dropped: "Ilegibles: {count}.",
  why_list_cut: "La fuente de datos solo enumera sus primeras 50 cuentas.",
  why_unread: "No se pudieron leer los registros para esa pregunta.",
  why_read: "Los registros se leyeron el {read}.",
  why_imported: "Los registros se leyeron el {read}, de una importación del {imported}.",
  why_stale: "Los registros se leyeron el {read}, de una importación del {imported}, que está desactualizada.",

  // /share and /confirm
  share_usage: "Escriba `/share ID_DE_CUENTA su nota`.",
  share_bad_account: "Eso no es un identificador de cuenta.",
  share_too_long: "Una nota puede tener {limit} bytes, y esa tiene {size}.",
  share_not_plain: "Una nota es una sola línea, sin caracteres invisibles ni espacios al principio o al final.",
  share_preview: "Esto se añadirá a {account} como nota de {contributor}, visible para todo el equipo:",
  write_confirm: "Escriba `/confirm` para añadirla.",
  confirm_alone: "Escriba solo `/confirm`. Añade su última nota compartida, tal como se mostró.",
  nothing_to_confirm: "No hay nada que confirmar. Escriba primero `/share ID_DE_CUENTA su nota`.",
  note_added: "Añadida a {account}.",
  note_already_added: "Esa nota ya está en los registros.",
  note_unknown_account: "Ninguna cuenta tiene ese identificador, así que no se añadió nada.",
  note_refused: "La fuente de datos no aceptó esa nota, así que no se añadió nada.",
  note_in_doubt: "No pude saber si se añadió la nota. Escriba `/confirm` otra vez: no puede añadirse dos veces.",

  // Units
  seconds: { one: "{count} segundo", other: "{count} segundos" },
  minutes: { one: "{count} minuto", other: "{count} minutos" },
  bytes: "{count} bytes",
};

/** `/` goes to a tenant, and `j` and `k` move among the rows of a list, where Enter opens one. */
export function onShortcut(event: KeyboardEvent): void {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  if (ctrlKey || metaKey || altKey || (target as Element).closest("input, textarea, select, dialog")) return;
  const next = key === "/" ? document.getElementById("go") : key === "j" ? rowAt(1) : key === "k" ? rowAt(-1) : null;
  if (!next) return;
  event.preventDefault();
  next.focus();
}

function rowAt(offset: number): HTMLElement | undefined {
  const rows = [...document.querySelectorAll<HTMLElement>("td:first-child a, article a")];
  return rows[rows.indexOf(document.activeElement as HTMLElement) + offset];
}

/** When what had the focus has gone, the keyboard carries on from the content, and not from the top of the page. */
export function keepFocus(): void {
  if (document.activeElement === document.body) document.querySelector("main")?.focus({ preventScroll: true });
}

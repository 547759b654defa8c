// The address, and the title that goes with it.

let title = '';
let waiting = 0;

/** @param {string} path */
export function navigate(path) {
  if (path !== location.pathname) history.pushState(null, '', path);
  dispatchEvent(new PopStateEvent('popstate'));
}

/** The session that the address names, and which of its tabs. */
export function addressed() {
  const [, id, tab = ''] = location.pathname.match(/^\/s\/([\w-]+)(?:\/(\w+))?$/) ?? [];
  return { id: id?.toLowerCase(), tab };
}

/** @param {{ title?: string, waiting?: number }} change */
export function entitle(change) {
  ({ title = title, waiting = waiting } = change);
  document.title = `${waiting ? `(${waiting}) ` : ''}${title ? `${title} · ` : ''}acpd`;
}

/** @param {MouseEvent} event */
export function followLink(event) {
  const link = event.target instanceof Element ? event.target.closest('a[href^="/"]') : null;
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  navigate(link.pathname);
}

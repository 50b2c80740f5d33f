export const byId = (id) => document.getElementById(id);

/** Strings become text nodes, so what a server or a model wrote is never read as HTML. Empty children are left out. */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const row = (...children) => element('div', { className: 'row' }, ...children);
export const note = (text) => text && element('small', {}, text);
export const badge = (text, tone = '') => element('span', { className: `badge ${tone}` }, text);
export const problem = (text) => element('p', { className: 'error', role: 'alert' }, text);

/** An event handler that runs once at a time, and shows its failure in the form or the row where it happened. */
export const action = (work) => async (event) => {
  event.preventDefault();
  const control = event.currentTarget;
  // By the second click of a double click, the next row's button may have moved under the pointer.
  if (event.detail > 1 || control.ariaBusy === 'true') return;
  const place = control.closest('form, li, section');
  place.querySelector(':scope > p[role=alert]')?.remove();
  control.ariaBusy = 'true';
  try {
    await work(event);
  } catch (error) {
    place.append(problem(error.message));
    place.lastChild.scrollIntoView({ block: 'nearest' });
  } finally {
    control.ariaBusy = null;
  }
};

export const button = (label, work, className = '') =>
  element('button', { type: 'button', className, onclick: action(work) }, label);

/** Redraws only the rows whose items have changed, so that a half-filled form survives an update. */
export function showRows(list, items, contentOf) {
  const hadFocus = list.contains(document.activeElement);
  const old = new Map(Array.from(list.children, (node) => [node.shows, node]));
  const rows = items.map((item) => {
    const shows = JSON.stringify(item);
    const kept = old.get(shows);
    old.delete(shows);
    return kept ?? element('li', { shows }, contentOf(item));
  });
  for (const node of Array.from(list.children)) if (!rows.includes(node)) node.remove();
  rows.forEach((node, index) => list.children[index] === node || list.insertBefore(node, list.children[index] ?? null));
  // A keyboard user goes on from the heading, where a second Enter answers nothing.
  if (hadFocus && !list.contains(document.activeElement))
    list.closest('section').querySelector('h2').focus({ preventScroll: true });
}

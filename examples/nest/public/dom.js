export const byId = (id) => document.getElementById(id);

/** Strings become text nodes, so what a server or a model wrote is never read as HTML. */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** An event handler that shows its failure on the page. */
export const reporting = (work) => async (event) => {
  event?.preventDefault();
  try {
    await work(event);
  } catch (error) {
    byId('problem').textContent = error.message;
  }
};

export const button = (label, work) => element('button', { type: 'button', onclick: reporting(work) }, label);

/** Leaves the rows that are there already alone, so that a half-filled form survives an update. */
export function showRows(list, items, contentOf) {
  const ids = new Set(items.map(({ id }) => id));
  for (const row of Array.from(list.children)) if (!ids.delete(row.id)) row.remove();
  list.append(
    ...items.filter(({ id }) => ids.has(id)).map((item) => element('li', { id: item.id }, ...contentOf(item))),
  );
}

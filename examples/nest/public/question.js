import { button, element, reporting } from './dom.js';

const INPUT_TYPES = { boolean: 'checkbox', number: 'number', integer: 'number', email: 'email', date: 'date' };

/** The control for one field of a form, and a function that gives its value, or `undefined` if it is empty. */
function controlFor(field, required) {
  const source = field.items ?? field;
  const choices = source.oneOf ?? source.anyOf ?? source.enum?.map((value) => ({ const: value }));
  if (choices) {
    const multiple = field.type === 'array';
    const options = choices.map(({ const: value, title = value }) =>
      element('option', { value, selected: [field.default].flat().includes(value) }, title),
    );
    const select = element('select', { multiple, required }, ...(multiple ? [] : [element('option')]), ...options);
    const chosen = () => Array.from(select.selectedOptions, ({ value }) => value);
    return [select, () => (select.value === '' ? undefined : multiple ? chosen() : select.value)];
  }
  const type = INPUT_TYPES[field.format ?? field.type] ?? 'text';
  const input = element('input', { type, step: 'any' });
  if (type === 'checkbox') return [Object.assign(input, { checked: field.default === true }), () => input.checked];
  Object.assign(input, { required, value: field.default ?? '' });
  return [input, () => (input.value === '' ? undefined : type === 'number' ? input.valueAsNumber : input.value)];
}

export function questionContent({ server, message, mode, url, requestedSchema }, answer) {
  const heading = element('p', {}, `${server} asks: ${message}`);
  const decline = button('Decline', () => answer({ action: 'decline' }));
  if (mode === 'url') {
    const link = element('a', { href: url, target: '_blank', rel: 'noreferrer' }, url);
    return [heading, link, button('Done', () => answer({ action: 'accept' })), decline];
  }
  const fields = Object.entries(requestedSchema.properties ?? {}).map(([name, field]) => {
    const [control, read] = controlFor(field, requestedSchema.required?.includes(name) ?? false);
    control.name = name;
    // A field that is left out would take its default again.
    const value = () => read() ?? ('default' in field ? null : undefined);
    return { name, value, label: element('label', {}, `${field.description ?? field.title ?? name} `, control) };
  });
  const content = () => Object.fromEntries(fields.map(({ name, value }) => [name, value()]));
  const onsubmit = reporting(() => answer({ action: 'accept', content: content() }));
  const labels = fields.map(({ label }) => label);
  return [heading, element('form', { onsubmit }, ...labels, element('button', {}, 'Send'), decline)];
}

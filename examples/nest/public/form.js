import { action, element, note, problem, row } from './dom.js';

const YES_OR_NO = [
  { const: true, title: 'Yes' },
  { const: false, title: 'No' },
];

/** A number cannot hold a 19-digit id. The library takes a string of digits wherever a schema takes an integer. */
const keepDigits = (_key, value, { source } = {}) =>
  /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? source : value;

/** What is not JSON is sent as text, and the backend says what is wrong with it. */
function parse(text) {
  try {
    return JSON.parse(text, keepDigits);
  } catch {
    return text;
  }
}

/** The control for one field, and a function that gives its value, or `undefined` if it is empty. */
function controlFor(field, initial) {
  const source = field.items ?? field;
  const listed = source.enum?.map((value, index) => ({ const: value, title: field.enumNames?.[index] }));
  const choices = field.type === 'boolean' ? YES_OR_NO : (listed ?? source.oneOf ?? source.anyOf);
  if (choices?.every((choice) => choice?.const !== undefined)) {
    const multiple = field.type === 'array';
    const options = choices.map(({ const: choice, title = String(choice) }) =>
      element('option', { choice, selected: [initial].flat().includes(choice) }, title),
    );
    const chosen = () => options.filter(({ selected }) => selected).map(({ choice }) => choice);
    const select = element('select', { multiple }, !multiple && element('option'), options);
    return [select, () => (multiple && chosen().length > 0 ? chosen() : chosen()[0])];
  }
  const isJson = field.type === 'object' || field.type === 'array';
  const input = isJson
    ? element('textarea', { placeholder: 'JSON' })
    : element('input', { type: field.format === 'date' ? 'date' : 'text' });
  input.value = initial ?? '';
  return [input, () => (input.value === '' ? undefined : field.type === 'string' ? input.value : parse(input.value))];
}

/**
 * A form for a JSON schema. The backend checks the values. With `prefill`, defaults are filled in and a cleared one is
 * sent as `null`, as a question needs. Without, they are only named, since a tool applies its own.
 */
export function schemaForm({ properties = {}, required = [] }, { submit, label, prefill = false }, ...buttons) {
  const fields = Object.entries(properties).map(([name, field]) => {
    const [control, read] = controlFor(field, prefill ? field.default : undefined);
    Object.assign(control, { name, required: required.includes(name) });
    const hasDefault = field.default !== undefined;
    const hint = [
      !control.required && 'Optional',
      field.description,
      hasDefault && !prefill && `Default: ${JSON.stringify(field.default)}`,
    ];
    const title = element('span', {}, `${field.title ?? name} `, note(hint.filter(Boolean).join(' · ')));
    const value = () => read() ?? (prefill && hasDefault ? null : undefined);
    return { name, control, value, node: element('label', {}, title, control) };
  });

  const onsubmit = action(async () => {
    for (const { control, node } of fields) {
      control.ariaInvalid = null;
      node.querySelector('.error')?.remove();
    }
    await submit(Object.fromEntries(fields.map(({ name, value }) => [name, value()]))).catch((error) =>
      showProblems(fields, error),
    );
  });
  const actions = row(element('button', { className: 'primary' }, label), buttons);
  return element(
    'form',
    { onsubmit, noValidate: true },
    fields.map(({ node }) => node),
    actions,
  );
}

/** A message lists its problems with semicolons, and each quotes its field, as in `"amount" must be integer`. */
function showProblems(fields, error) {
  const problems = error.message.replace(/^.*?(arguments for ".*?"|fit the form): /, '').split('; ');
  const fieldOf = (text) => fields.find(({ name }) => name === /["']([^"'.]+)/.exec(text)?.[1]);
  for (const text of problems.filter(fieldOf)) {
    fieldOf(text).control.ariaInvalid = 'true';
    fieldOf(text).node.append(problem(text.replace(/^"[^".]*" /, '')));
  }
  const first = fields.find(({ control }) => control.ariaInvalid);
  first?.control.focus();
  first?.node.scrollIntoView({ block: 'center' });
  if (!problems.every(fieldOf)) throw error;
}

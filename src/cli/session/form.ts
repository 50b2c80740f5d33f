import type { ElicitResult } from '@modelcontextprotocol/sdk/types.js';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/sdk/validation/ajv';
import { messageOf } from '../../contracts/errors.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { oneLine } from '../../support/text/text.js';
import { SchemaView } from '../arguments/schema-view.js';
import { convertText } from '../arguments/tool-arguments.js';
import { confirm, type Prompt } from '../terminal/dialogue.js';
import { terminal } from '../terminal/terminal.js';

const show = (value: unknown): string => oneLine(typeof value === 'string' ? value : stringifyExactly(value));

/** Asks for each field until its value is valid. Nothing is sent until the user confirms. */
export async function fillForm(requested: unknown, prompt: Prompt): Promise<ElicitResult> {
  const form = new SchemaView(requested);
  const { names } = form;
  if (names.length === 0) {
    return (await confirm(prompt, 'Agree?')) ? { action: 'accept', content: {} } : { action: 'decline' };
  }

  terminal.say('Enter keeps what is in [ ]. Ctrl-D cancels.');
  const values = new Map<string, unknown>(
    names.map((name) => [name, form.property(name).keyword('default') ?? undefined]),
  );
  for (;;) {
    for (const name of names) values.set(name, await askField(form, name, values.get(name), prompt));
    let choice: string | undefined;
    while (choice === undefined) {
      const answer = await prompt('Send these answers? [Y]es, [n]o, [e]dit:');
      choice = /^(y|yes|n|no|e|edit|)$/.exec(answer.trim().toLowerCase())?.[0].charAt(0);
    }
    if (choice === 'n') return { action: 'decline' };
    if (choice === 'e') continue;
    const content = Object.fromEntries([...values].filter(([, value]) => value !== undefined));
    return { action: 'accept', content: content as ElicitResult['content'] };
  }
}

async function askField(form: SchemaView, name: string, current: unknown, prompt: Prompt): Promise<unknown> {
  const schema = form.property(name);
  const label = show(schema.keyword('title') ?? name);
  const isRequired = form.required.includes(name);
  const isList = schema.types.has('array');
  const item = isList ? schema.items : schema;
  const { choices } = item;
  const description = schema.keyword('description');
  terminal.say('');
  if (description !== undefined) terminal.say(show(description));
  for (const [index, choice] of choices.entries()) terminal.say(`  ${index + 1}. ${labelOf(choice, index, item)}`);
  const kind = schema.types.has('boolean') ? 'y/n' : isList ? 'several, with commas' : kindOf(schema);
  const hints = [kind, !isRequired && current === undefined && 'optional'].filter(Boolean).join(', ');
  const question = `${label}${hints && ` (${hints})`}${current === undefined ? '' : ` [${[current].flat().map(show).join(', ')}]`}:`;

  const valueOf = (text: string): unknown => {
    if (item.types.has('boolean') && /^(y|yes|n|no)$/i.test(text)) return /^y/i.test(text);
    const value = convertText('This', text, item);
    return choices.includes(value) || !/^\d+$/.test(text) ? value : (choices[Number(text) - 1] ?? value);
  };
  for (;;) {
    const text = (await prompt(question)).trim();
    if (text === '' && (current !== undefined || !isRequired)) return current;
    try {
      const parts = text.split(',').map((part) => part.trim());
      const value = isList ? [...new Set(parts.filter(Boolean).map(valueOf))] : valueOf(text);
      const fault = text === '' && !isList ? 'This one is required.' : faultOf(value, schema, choices);
      if (fault === undefined) return value;
      terminal.say(fault);
    } catch (error) {
      terminal.say(messageOf(error));
    }
  }
}

function kindOf(schema: SchemaView): string | undefined {
  const kind = schema.keyword('format') ?? ['integer', 'number'].find((type) => schema.types.has(type));
  return kind === undefined ? undefined : show(kind);
}

/** A choice has its title beside its `const`, or at its own place in the older `enumNames`. */
function labelOf(choice: unknown, index: number, schema: SchemaView): string {
  const [options, names] = [schema.keyword('oneOf') ?? schema.keyword('anyOf'), schema.keyword('enumNames')];
  const option: unknown = Array.isArray(options) ? options[index] : undefined;
  const title: unknown = isRecord(option) ? option.title : Array.isArray(names) ? names[index] : undefined;
  return title === undefined || title === choice ? show(choice) : `${show(title)} (${show(choice)})`;
}

function faultOf(value: unknown, { schema }: SchemaView, choices: unknown[]): string | undefined {
  if (choices.length > 0 && ![value].flat().every((part) => choices.includes(part))) {
    return `Choose by a number from 1 to ${choices.length}.`;
  }
  try {
    const validate = new AjvJsonSchemaValidator().getValidator(schema as object);
    return validate(typeof value === 'bigint' ? Number(value) : value).errorMessage?.replace(/^data/, 'It');
  } catch {
    // The schema does not compile, so validation is left to the server.
    return undefined;
  }
}

import type { WrittenServer } from '../../config/written.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord, jsonEscape } from '../../support/json/json.js';

/** Characters that are displayed as nothing or as a space. */
const INVISIBLE = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;
const NOT_ASCII = /[^ -~]/g;

/** One line of JSON with invisible characters escaped. With a URL, all non-ASCII is escaped, to expose look-alikes. */
export function visible(value: unknown): string {
  const json = stringifyExactly(value) ?? 'null';
  return json.replace(json.includes('://') ? NOT_ASCII : INVISIBLE, (found) => found.replace(/./gs, jsonEscape));
}

/** Shows an entry in full and as written, since any field may affect what is run or sent. */
export function describeServer({ name, entry, context }: WrittenServer, remark = ''): string {
  const fields = Object.entries({ ...context.filters, ...(isRecord(entry) ? entry : { entry }) });
  return [
    visible(name) + remark,
    ...fields.map(([field, value]) => `  ${/^\w+$/.test(field) ? field : visible(field)}: ${visible(value)}`),
    ...(context.inputs ? [`  (with the defaults of the file's inputs: ${visible(context.inputs)})`] : []),
    ...(context.host ? [`  (with the variables of ${context.host}'s files)`] : []),
  ].join('\n');
}

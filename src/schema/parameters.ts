import { copyJson, isRecord } from '../support/json/json.js';
import { APPLICATORS, IN_PLACE_APPLICATORS, listOf, requiredOf, type Schema, subschemasAt } from './reading.js';
import { RefResolver } from './references.js';

const DEFINITION_KEYWORDS = ['$defs', 'definitions'];

const recordsIn = (...values: unknown[]): Schema[] => values.filter(isRecord);

/** The properties that an input schema declares for the arguments themselves, also behind a `$ref` or in a branch. */
export function parametersOf(schema: Schema): Set<string> {
  const parts = new RefResolver(schema).walk([schema], IN_PLACE_APPLICATORS);
  return new Set(parts.flatMap(({ properties }) => recordsIn(properties).flatMap(Object.keys)));
}

/** A copy of an input schema that says nothing of these parameters, and accepts the rest of any valid arguments. */
export function withoutParameters<Input extends Schema>(schema: Input, names: readonly string[]): Input {
  const root = copyJson(schema);
  const resolver = new RefResolver(root);
  const targets = new Map(resolver.walk([root], APPLICATORS).map((part) => [part, resolver.targetOf(part)]));
  const parts = resolver.walk([root], IN_PLACE_APPLICATORS);
  const conditions = resolver.walk(
    parts.flatMap((part) => [part.if, part.not]),
    IN_PLACE_APPLICATORS,
  );
  const isInCondition = conditions.some((part) => mentions(part, names));
  for (const part of parts) removeFrom(part, names);
  for (const part of parts) loosen(part, isInCondition);

  const used = new Set<Schema>([root]);
  for (const part of used)
    for (const child of recordsIn(targets.get(part), ...subschemasAt(part, APPLICATORS))) used.add(child);
  // A definition that only a removed parameter used may list its values, such as every account.
  for (const definitions of recordsIn(...DEFINITION_KEYWORDS.map((keyword) => root[keyword]))) {
    for (const [name, part] of Object.entries(definitions) as [string, Schema][])
      if (targets.has(part) && !used.has(part)) delete definitions[name];
  }
  mendReferences(root, used, targets);
  return root;
}

const mentions = (part: Schema, names: readonly string[]): boolean =>
  [...recordsIn(part.properties).flatMap(Object.keys), ...requiredOf(part)].some((name) => names.includes(name));

function removeFrom(part: Schema, names: readonly string[]): void {
  const dependencies = recordsIn(part.dependentRequired, part.dependencies);
  const without = (list: unknown): unknown => (Array.isArray(list) ? list.filter((n) => !names.includes(n)) : list);
  for (const holder of recordsIn(
    part.properties,
    part.dependentSchemas,
    part.default,
    ...dependencies,
    ...listOf(part.examples),
  ))
    for (const name of names) delete holder[name];
  for (const holder of dependencies) for (const name of Object.keys(holder)) holder[name] = without(holder[name]);
  if (part.required) part.required = without(part.required);
  // Draft 4 does not allow an empty list.
  if (Array.isArray(part.required) && part.required.length === 0) delete part.required;
  if (typeof part.minProperties === 'number') part.minProperties = Math.max(0, part.minProperties - names.length);
}

/** Without the parameter that told them apart, several branches of a `oneOf` may match, and a condition always holds. */
function loosen(part: Schema, dropsConditions: boolean): void {
  const replace = (keywords: readonly string[], anyOf: unknown): void => {
    for (const keyword of keywords) delete part[keyword];
    if (part.anyOf) part.allOf = [...listOf(part.allOf), { anyOf }];
    else part.anyOf = anyOf;
  };
  if (part.oneOf) replace(['oneOf', 'discriminator'], part.oneOf);
  if (!dropsConditions) return;
  delete part.not;
  if (part.if) replace(['if', 'then', 'else'], [part.then ?? {}, part.else ?? {}]);
}

/** Generators write a repeated type as a reference to its first use, as in `to: { $ref: '#/properties/from' }`. */
function mendReferences(root: Schema, used: ReadonlySet<Schema>, targets: ReadonlyMap<Schema, unknown>): void {
  const resolver = new RefResolver(root);
  const moved = new Map<unknown, string>();
  const broken = [...used].filter((part) => resolver.targetOf(part) !== targets.get(part));
  let count = 0;
  for (const part of broken) {
    const target = targets.get(part);
    const definitions = (root.$defs = isRecord(root.$defs) ? root.$defs : {});
    while (!moved.has(target)) {
      const name = `Type${++count}`;
      if (name in definitions) continue;
      definitions[name] = target;
      moved.set(target, name);
    }
    part.$ref = `#/$defs/${moved.get(target)}`;
  }
}

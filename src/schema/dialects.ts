import type { Options } from 'ajv';
import type { default as AjvCore } from 'ajv/dist/core.js';

type Ajv = AjvCore.default;

export interface Dialect {
  /** Imports the class of Ajv that is nearest to the dialect. */
  readonly load: () => Promise<new (options: Options) => Ajv>;
  /** Keywords that this Ajv class knows but the dialect does not have. */
  readonly foreignKeywords: readonly string[];
  readonly idKeyword: 'id' | '$id';
  readonly ignoresSiblingsOfRef: boolean;
}

const DRAFT_2020: Dialect = {
  load: async () => (await import('ajv/dist/2020.js')).Ajv2020,
  foreignKeywords: [],
  idKeyword: '$id',
  ignoresSiblingsOfRef: false,
};
const DRAFT_2019: Dialect = {
  ...DRAFT_2020,
  load: async () => (await import('ajv/dist/2019.js')).Ajv2019,
  foreignKeywords: ['$dynamicRef', '$dynamicAnchor'],
};
const DRAFT_07: Dialect = { ...DRAFT_2020, load: async () => (await import('ajv')).Ajv, ignoresSiblingsOfRef: true };
const DRAFT_06: Dialect = { ...DRAFT_07, foreignKeywords: ['if', 'then', 'else'] };
const DRAFT_04: Dialect = {
  ...DRAFT_07,
  foreignKeywords: [...DRAFT_06.foreignKeywords, 'const', 'contains', 'propertyNames'],
  idKeyword: 'id',
};

const DECLARED: readonly (readonly [RegExp, Dialect])[] = [
  [/2019-09/, DRAFT_2019],
  [/draft-07/, DRAFT_07],
  [/draft-06/, DRAFT_06],
  [/draft-0\d/, DRAFT_04],
];

/**
 * The dialects to try, in order. MCP's default is 2020-12, but older servers use draft-07's tuples without declaring a
 * draft, and 2019-09 is the newest dialect that has them.
 */
export function dialectsFor($schema: unknown): [Dialect, ...Dialect[]] {
  const declared = DECLARED.find(([name]) => typeof $schema === 'string' && name.test($schema));
  return declared ? [declared[1]] : [DRAFT_2020, DRAFT_2019];
}

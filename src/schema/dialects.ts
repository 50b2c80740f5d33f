import type { Options } from 'ajv';
import type { default as AjvCore } from 'ajv/dist/core.js';

export type Ajv = AjvCore.default;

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

/**
 * The dialects to try, in order. MCP's default is 2020-12, but older servers use draft-07's tuples without declaring a
 * draft, and 2019-09 is the newest dialect that has them.
 */
export function dialectsFor($schema: unknown): [Dialect, ...Dialect[]] {
  const declared = typeof $schema === 'string' ? $schema : '';
  if (declared.includes('2019-09')) return [DRAFT_2019];
  if (declared.includes('draft-07')) return [DRAFT_07];
  if (declared.includes('draft-06')) return [DRAFT_06];
  return /draft-0\d/.test(declared) ? [DRAFT_04] : [DRAFT_2020, DRAFT_2019];
}

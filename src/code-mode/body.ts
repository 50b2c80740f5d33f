import { insertion, type SourceEdit, type TokenizedSource, type TokenRange } from './tokens.js';

// Other code modes ask for an arrow function, a module or a script whose last expression is its value. This turns each
// into the body of an async function. Every line keeps its number.

/** A top-level function that nothing refers to. */
export interface UncalledFunction {
  readonly name: string | undefined;
  readonly mayCallTools: boolean;
}

export interface ProgramBody {
  readonly source: string;
  /** Whether the value is that of the last expression, which the program may not have meant to return. */
  readonly hasImplicitValue: boolean;
  readonly usesTools: boolean;
  readonly uncalled: readonly UncalledFunction[];
}

interface Statement extends TokenRange {
  /** The index of the `export` or `module.exports =` before it, or else `first`. */
  readonly start: number;
  /** Whether it is what the module gives: `export default` or an assignment to its exports. */
  readonly isExported: boolean;
}

interface TopFunction extends UncalledFunction {
  readonly statement: Statement;
  readonly parameters: string;
}

const ENTRY = '__entry';
const DECLARATIONS = new Set(['const', 'let', 'var', 'class', 'function']);
const OTHER_STATEMENTS = new Set('{ if for while do switch try throw return break continue with debugger'.split(' '));
const EXPORT_PREFIX = /^(export default|export|(module \. exports|exports)( \. [\w$]+)? =) /;
const FUNCTION_HEAD = /^(async ?)?(function ?([\w$]+)?)?$/;
const ASSIGNMENT = /^[\w$]+( \. [\w$]+)* [-+*/|&?]{0,2}= /;
/** The arguments for the parameters whose meaning is plain. */
const ARGUMENTS = new Map([
  ['', ''],
  ['tools', 'tools'],
  ['{tools}', '{ tools }'],
]);

export function bodyOf(code: TokenizedSource): ProgramBody {
  const statements = code.statements.map((range) => withoutExport(code, range));
  const scopeStarts = new Map<number, number>();
  // Inner scopes come first, so the outermost that ends at a token remains.
  for (const scope of code.scopes)
    if (scope.isFunctionScope) scopeStarts.set(scope.endTokenIndex, scope.startTokenIndex);
  const functions = statements.flatMap((statement) => functionOf(code, statement, scopeStarts) ?? []);
  const names = new Set(functions.map(({ name }) => name));
  // `export default main`, `module.exports = { main }` or `main` alone offers a function, and does not call it.
  const offers = new Set(statements.filter((statement) => isListOf(code, statement, names)));
  const offered = new Set([...offers].flatMap((offer) => code.textsOf(offer)));
  const used = usedNames(
    code,
    statements.filter((statement) => !offers.has(statement)),
    functions,
  );
  const uncalled = functions.filter(({ name }) => name === undefined || !used.has(name));

  const functionStatements = new Set(functions.map(({ statement }) => statement));
  const others = statements.filter((statement) => !offers.has(statement) && !functionStatements.has(statement));
  const onlyDeclares = others.every((statement) => isDeclaration(code, statement) || isDirective(code, statement));
  // Once a program has done some work, a function that it left uncalled may be one that it chose not to run.
  const hasWorked = others.some((statement) => code.textsOf(statement).some((text) => isWork(text) || names.has(text)));
  const candidates = [
    uncalled.filter(({ name, statement }) => name === undefined || statement.isExported || offered.has(name)),
    onlyDeclares ? uncalled.filter(({ name }) => name === 'main') : [],
    onlyDeclares && !hasWorked && !used.has('main') ? uncalled : [],
  ].find(({ length }) => length > 0);
  const entry = candidates?.length === 1 && ARGUMENTS.has(candidates[0]!.parameters) ? candidates[0] : undefined;

  const edits: SourceEdit[] = statements.flatMap((statement) => {
    const { start, first, end } = statement;
    const removed = { first: start, end: offers.has(statement) ? end : first };
    return removed.end > start ? code.replacement(removed, ';') : [];
  });
  const wrap = ({ first, end }: TokenRange, before: string): unknown =>
    edits.push(insertion(code.tokens[first]!.start, `;${before} (`), insertion(code.tokens[end - 1]!.end, ');'));
  for (const one of functions) if (!one.name) wrap(one.statement, one === entry ? `const ${ENTRY} =` : '');
  const last = statements.findLast((statement) => !offers.has(statement) && !isHoisted(code, statement));
  const hasImplicitValue = !entry && last !== undefined && !functionStatements.has(last) && isResult(code, last);
  if (hasImplicitValue) wrap(last, 'return');
  const call = entry ? `\n;return ${entry.name ?? ENTRY}(${ARGUMENTS.get(entry.parameters)});` : '';
  return {
    source: code.edited(edits) + call,
    hasImplicitValue,
    usesTools: used.has('tools'),
    uncalled: uncalled.filter((one) => one !== entry).map(({ name, mayCallTools }) => ({ name, mayCallTools })),
  };
}

/** Enough of the tokens to tell the kind of a statement, with spaces between them. */
const headOf = (code: TokenizedSource, { first, end }: TokenRange): string =>
  code.textsOf({ first, end: Math.min(end, first + 12) }).join(' ');

function withoutExport(code: TokenizedSource, range: TokenRange): Statement {
  const prefix = EXPORT_PREFIX.exec(headOf(code, range))?.[1];
  const first = range.first + (prefix?.split(' ').length ?? 0);
  return { start: range.first, first, end: range.end, isExported: prefix !== undefined && prefix !== 'export' };
}

const isWork = (text: string): boolean => text === 'tools' || text === 'await';
const isHoisted = (code: TokenizedSource, statement: Statement): boolean =>
  /^(async )?function (?!\()/.test(headOf(code, statement));
const isDeclaration = (code: TokenizedSource, statement: Statement): boolean =>
  DECLARATIONS.has(code.textAt(statement.first)) || isHoisted(code, statement);
const isDirective = (code: TokenizedSource, statement: Statement): boolean =>
  /^(['"])use strict\1$/.test(headOf(code, statement));

function isResult(code: TokenizedSource, statement: Statement): boolean {
  if (statement.isExported) return true;
  const isLabelled = code.textAt(statement.first + 1) === ':';
  if (isLabelled || OTHER_STATEMENTS.has(code.textAt(statement.first))) return false;
  return !isDeclaration(code, statement) && !isDirective(code, statement) && !ASSIGNMENT.test(headOf(code, statement));
}

/** Whether a statement is `export { … }`, or nothing but some of these names. */
function isListOf(code: TokenizedSource, statement: Statement, names: ReadonlySet<string | undefined>): boolean {
  const { start, first, isExported } = statement;
  if (first > start && !isExported && code.textAt(first) === '{') return true;
  const words = code.textsOf(statement).filter((text) => !['{', ',', '}'].includes(text));
  return words.length > 0 && words.every((word) => names.has(word));
}

/** The function that a statement declares, assigns to a new variable, or consists of. */
function functionOf(
  code: TokenizedSource,
  statement: Statement,
  scopeStarts: ReadonlyMap<number, number>,
): TopFunction | undefined {
  let { first, end } = statement;
  const variable = /^(?:const|let|var) ([\w$]+) = /.exec(headOf(code, statement))?.[1];
  if (variable) first += 3;
  const isParenthesized = code.textAt(first) === '(' && code.partnerOf(first, ')', 1) === end - 1;
  if (isParenthesized) [first, end] = [first + 1, end - 1];
  const scopeStart = scopeStarts.get(end) ?? -1;
  const head = scopeStart >= first && FUNCTION_HEAD.exec(headOf(code, { first, end: scopeStart }));
  if (!head) return undefined;
  const opening = code.textAt(scopeStart) === 'async' ? scopeStart + 1 : scopeStart;
  const parameters =
    code.textAt(opening) === '('
      ? code.textsOf({ first: opening + 1, end: code.partnerOf(opening, ')', 1) }).join('')
      : code.textAt(opening);
  const mayCallTools = code.textsOf(statement).some(isWork);
  return { name: variable ?? (isParenthesized ? undefined : head[3]), mayCallTools, statement, parameters };
}

/** The variables that the statements use. A function's use of itself does not count. */
function usedNames(
  code: TokenizedSource,
  statements: readonly Statement[],
  functions: readonly TopFunction[],
): Set<string> {
  const ownNames = new Map(functions.map(({ statement, name }) => [statement, name]));
  const used = new Set<string>();
  for (const statement of statements) {
    for (let index = statement.first; index < statement.end; index++) {
      if (code.isVariableAt(index) && code.textAt(index) !== ownNames.get(statement)) used.add(code.textAt(index));
    }
  }
  return used;
}

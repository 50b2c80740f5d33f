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
  /** `default` is also for `module.exports =`. */
  readonly exported: 'default' | 'named' | undefined;
}

interface TopFunction extends UncalledFunction {
  readonly statement: Statement;
  readonly parameters: string;
}

const ENTRY = '__entry';
const DECLARATIONS = new Set(['const', 'let', 'var', 'class', 'function']);
const OTHER_STATEMENTS = new Set('{ if for while do switch try throw return break continue with debugger'.split(' '));
const EXPORT_PREFIX = /^(?:(export default|module \. exports =)|export|(?:module \. )?exports \. [\w$]+ =)(?= )/;
const FUNCTION_HEAD = /^(async ?)?(function ?([\w$]+)?)?$/;
const ASSIGNMENT = /^(\+\+|--|delete|([-+*/%&|^?]+|<<|>>>?)?=)$/;
/** The arguments for the parameters whose meaning is plain. */
const ARGUMENTS = new Map([
  ['', ''],
  ['tools', 'tools'],
  ['{tools}', '{ tools }'],
]);

export function bodyOf(code: TokenizedSource): ProgramBody {
  const statements = withoutExports(code);
  const scopeStarts = new Map<number, number>();
  // Inner scopes come first, so the outermost that ends at a token remains.
  for (const scope of code.scopes)
    if (scope.isFunctionScope) scopeStarts.set(scope.endTokenIndex, scope.startTokenIndex);
  const functions = statements.flatMap((statement) => functionOf(code, statement, scopeStarts) ?? []);
  const names = new Set(functions.map(({ name }) => name));
  // `export default main` or `module.exports = { main }` offers a function, and does not call it.
  const offers = new Set(statements.filter((statement) => isOffer(code, statement, names)));
  const steps = statements.filter((statement) => !offers.has(statement));
  const used = usedNames(code, steps, functions);
  const uncalled = functions.filter(({ name }) => name === undefined || !(used.has(name) || used.has('eval')));

  const functionStatements = new Set(functions.map(({ statement }) => statement));
  const isWork = (statement: Statement): boolean =>
    !(isDeclaration(code, statement) || isDirective(code, statement)) ||
    code.textsOf(statement).some((text) => mayBeCall(text) || names.has(text));
  const onlyDefines = !used.has('eval') && steps.every((step) => functionStatements.has(step) || !isWork(step));
  const main = onlyDefines ? mainFunction(code, functions, [...offers]) : undefined;
  const entry = main && uncalled.includes(main) && ARGUMENTS.has(main.parameters) ? main : undefined;

  const edits: SourceEdit[] = statements.flatMap((statement) => {
    const { start, first, end } = statement;
    const removed = { first: start, end: offers.has(statement) ? end : first };
    return removed.end > start ? code.replacement(removed, ';') : [];
  });
  const wrap = ({ first, end }: TokenRange, before: string): unknown =>
    edits.push(insertion(code.tokens[first]!.start, `;${before} (`), insertion(code.tokens[end - 1]!.end, ');'));
  for (const one of functions) if (!one.name) wrap(one.statement, one === entry ? `const ${ENTRY} =` : '');
  const last = steps.findLast((statement) => !isHoisted(code, statement));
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

/** The function that is the whole program. A comment that names it may be a call that the model chose not to make. */
function mainFunction(
  code: TokenizedSource,
  functions: readonly TopFunction[],
  offers: readonly Statement[],
): TopFunction | undefined {
  const offered = new Set(offers.flatMap((offer) => (offer.exported === 'default' ? code.textsOf(offer) : [])));
  const isDefault = ({ name, statement: { exported } }: TopFunction): boolean =>
    exported === 'default' || (name === undefined ? !exported : offered.has(name));
  const [main, ...rivals] =
    [functions.filter(isDefault), functions.filter(({ name }) => name === 'main')].find(({ length }) => length > 0) ??
    functions;
  const isMentioned =
    main?.name !== undefined &&
    code
      .topLevelComments()
      .split(/[^\w$]+/)
      .includes(main.name);
  return rivals.length > 0 || isMentioned ? undefined : main;
}

/** Enough of the tokens to tell the kind of a statement, with spaces between them. */
const headOf = (code: TokenizedSource, { first, end }: TokenRange): string =>
  code.textsOf({ first, end: Math.min(end, first + 12) }).join(' ');

function withoutExports(code: TokenizedSource): Statement[] {
  const prefixes = new Map(code.statements.map((range) => [range.first, EXPORT_PREFIX.exec(headOf(code, range))]));
  // A program that uses `module` or `exports` in any other way has a variable of that name.
  const isOwn = (name: string): boolean =>
    code.tokens.some(
      (_, at) =>
        code.textAt(at) === name &&
        !prefixes.get(at) &&
        (code.isVariableAt(at) || code.isDeclaredAt(at) || code.textAt(at - 2) === 'globalThis'),
    );
  const own = ['module', 'exports'].filter(isOwn);
  return code.statements.map(({ first: start, end }) => {
    const prefix = own.includes(code.textAt(start)) ? undefined : prefixes.get(start);
    if (!prefix) return { start, first: start, end, exported: undefined };
    return { start, first: start + prefix[0].split(' ').length, end, exported: prefix[1] ? 'default' : 'named' };
  });
}

const mayBeCall = (text: string): boolean => text === 'tools' || text === 'await';
const isHoisted = (code: TokenizedSource, statement: Statement): boolean =>
  /^(async )?function (?!\()/.test(headOf(code, statement));
const isDeclaration = (code: TokenizedSource, statement: Statement): boolean =>
  DECLARATIONS.has(code.textAt(statement.first)) || isHoisted(code, statement);
const isDirective = (code: TokenizedSource, statement: Statement): boolean =>
  /^(['"])use strict\1$/.test(headOf(code, statement));

function isResult(code: TokenizedSource, statement: Statement): boolean {
  if (statement.exported) return !isDeclaration(code, statement);
  const isLabelled = code.textAt(statement.first + 1) === ':';
  if (isLabelled || OTHER_STATEMENTS.has(code.textAt(statement.first))) return false;
  return !isDeclaration(code, statement) && !isDirective(code, statement) && !isAssignment(code, statement);
}

function isAssignment(code: TokenizedSource, statement: Statement): boolean {
  let depth = 0;
  return code.textsOf(unparenthesized(code, statement)).some((text) => {
    depth += Number(['(', '[', '{', '${'].includes(text)) - Number([')', ']', '}'].includes(text));
    return depth === 0 && ASSIGNMENT.test(text);
  });
}

function unparenthesized(code: TokenizedSource, { first, end }: TokenRange): TokenRange {
  const isParenthesized = code.textAt(first) === '(' && code.partnerOf(first, ')', 1) === end - 1;
  return isParenthesized ? { first: first + 1, end: end - 1 } : { first, end };
}

/** Whether a statement is `export { … }`, or exports nothing but some of these names. */
function isOffer(code: TokenizedSource, statement: Statement, names: ReadonlySet<string | undefined>): boolean {
  if (!statement.exported) return false;
  if (headOf(code, { first: statement.start, end: statement.end }).startsWith('export {')) return true;
  const words = code.textsOf(statement).filter((text) => !['{', ',', '}'].includes(text));
  return words.length > 0 && words.every((word) => names.has(word));
}

/** The function that a statement declares, assigns to a new variable, or consists of. */
function functionOf(
  code: TokenizedSource,
  statement: Statement,
  scopeStarts: ReadonlyMap<number, number>,
): TopFunction | undefined {
  const variable = /^(?:const|let|var) ([\w$]+) = /.exec(headOf(code, statement))?.[1];
  const { first, end } = unparenthesized(code, { first: statement.first + (variable ? 3 : 0), end: statement.end });
  const scopeStart = scopeStarts.get(end) ?? -1;
  const head = scopeStart >= first && FUNCTION_HEAD.exec(headOf(code, { first, end: scopeStart }));
  if (!head) return undefined;
  const opening = code.textAt(scopeStart) === 'async' ? scopeStart + 1 : scopeStart;
  const parameters =
    code.textAt(opening) === '('
      ? code.textsOf({ first: opening + 1, end: code.partnerOf(opening, ')', 1) }).join('')
      : code.textAt(opening);
  const mayCallTools = code.textsOf(statement).some(mayBeCall);
  return { name: variable ?? (end < statement.end ? undefined : head[3]), mayCallTools, statement, parameters };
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

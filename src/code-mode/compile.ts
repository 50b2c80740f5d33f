import type { QuickJSContext, QuickJSHandle } from 'quickjs-emscripten-core';
import { transform } from 'sucrase';
import { NO_IMPORTS } from './advice.js';
import { bodyOf, type ProgramBody } from './body.js';
import { calledVariables, lineOfImport } from './habits.js';
import { withTrackedFunctions } from './rejections.js';
import { TokenizedSource } from './tokens.js';

const FILE_NAME = 'program';
const FRAME = new RegExp(`[ (]${FILE_NAME}:(\\d+)`);
const LONG_INTEGER = /(?<![\w.$])\d[\d_]{15,}(?![\w.])/g;
const OPENING_FENCE = /^\s*(```+|~~~+)[\w +-]*(?=\r?\n)/;
const FENCE = /^[ \t]*```/m;
const PYTHON = /^[ \t]*(#[^!\w]|(async )?def |from \S+ import |import [\w.]+\s*$|(for|if|while|try)\b[^{\n]*:\s*$)/m;
const NAMELESS_FUNCTION = /^(?=(async +)?function *\()/m;

export interface CompiledProgram {
  readonly run: QuickJSHandle;
  readonly body: ProgramBody;
  /** The path in which each variable is first called, for advice if it turns out not to exist. */
  readonly paths: ReadonlyMap<string, string>;
}

export class CompileError extends Error {
  constructor(
    message: string,
    readonly line: number | undefined,
  ) {
    super(`SyntaxError: ${message}`);
  }
}

/** The innermost line number of the program in a QuickJS stack trace. */
export function lineIn(stack: string): number | undefined {
  const line = FRAME.exec(stack)?.[1];
  return line === undefined ? undefined : Number(line);
}

/** The async function whose body is `code`. Every line keeps its number. */
export function compile(engine: QuickJSContext, given: string): CompiledProgram {
  const lastLine = given.trimEnd().split('\n').length;
  const code = parse(given, lastLine);
  const importLine = lineOfImport(code);
  if (importLine) throw new CompileError(NO_IMPORTS, importLine);
  engine.runtime.setModuleLoader((name) => ({ error: new Error(`could not load module '${name}'. ${NO_IMPORTS}`) }));
  const body = bodyOf(code);
  const source = `(async function () {${body.source}\n})`;
  const evaluate = (text: string, message?: string): QuickJSHandle => {
    const result = engine.evalCode(text, FILE_NAME, { type: 'global' });
    if (!result.error) return result.value;
    const error = engine.dump(result.error) as Partial<Error> | null;
    const line = lineIn(String(error?.stack));
    throw new CompileError(message ?? String(error?.message), line && Math.min(line, lastLine));
  };
  // It is parsed before its async functions are rewritten, so that a syntax error refers to what the model wrote.
  evaluate(source).dispose();
  // Finds integer literals that would be rounded. Each is replaced with `0x`, which is a syntax error in code but
  // harmless in a string or a comment.
  const probe = source.replace(LONG_INTEGER, (digits) =>
    Number.isSafeInteger(Number(digits.replaceAll('_', ''))) ? digits : '0x',
  );
  if (probe !== source) evaluate(probe, 'This integer is too long for a number. End it with n, to make it a BigInt.');
  return { run: evaluate(withTrackedFunctions(source)), body, paths: calledVariables(code) };
}

/** The inside of a Markdown code block, whose closing fence may be missing. */
function withoutFence(text: string): string {
  const [opening, fence] = OPENING_FENCE.exec(text) ?? [];
  if (!opening || !fence) return text;
  const inside = text.slice(opening.length).trimEnd();
  return inside.endsWith(fence) ? inside.slice(0, -fence.length) : inside;
}

function parse(given: string, lastLine: number): TokenizedSource {
  const code = withoutFence(given).replace(/^\s*#!.*/, '');
  // Three backticks can be valid JavaScript, which then fails in a way that names no cause.
  const markdown = 'Send only the program, with no Markdown or other text around it.';
  if (code.trimStart().startsWith('```') || (code !== given && FENCE.test(code))) throw new CompileError(markdown, 1);
  try {
    return withoutTypes(code);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    try {
      // A function with no name is no statement.
      return withoutTypes(code.replace(NAMELESS_FUNCTION, 'export default '));
    } catch {
      const { loc } = error as { loc?: { line: number } };
      const language = PYTHON.test(code) ? 'A program is JavaScript or TypeScript, not Python.' : undefined;
      const parts = [error.message.replace(/ \(\d+:\d+\)$/, ''), FENCE.test(code) ? markdown : language];
      throw new CompileError(parts.filter(Boolean).join('. '), loc && Math.min(loc.line, lastLine));
    }
  }
}

function withoutTypes(code: string): TokenizedSource {
  const options = { disableESTransforms: true, keepUnusedImports: true };
  return new TokenizedSource(transform(code, { ...options, transforms: ['typescript'] }).code);
}

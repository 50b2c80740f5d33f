import type { QuickJSContext, QuickJSHandle } from 'quickjs-emscripten-core';
import { transform } from 'sucrase';
import { withTrackedFunctions } from './rejections.js';

const FILE_NAME = 'program';
const FRAME = new RegExp(`[ (]${FILE_NAME}:(\\d+)`);
const LONG_INTEGER = /(?<![\w.$])\d[\d_]{15,}(?![\w.])/g;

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
export function compile(engine: QuickJSContext, code: string): QuickJSHandle {
  const lastLine = code.trimEnd().split('\n').length;
  const source = withoutTypes(`(async function () {${code}\n})`, lastLine);
  const evaluate = (text: string, message?: string): QuickJSHandle => {
    const result = engine.evalCode(text, FILE_NAME, { type: 'global' });
    if (!result.error) return result.value;
    const error = engine.dump(result.error) as Partial<Error> | null;
    const line = lineIn(String(error?.stack));
    throw new CompileError(message ?? String(error?.message), line && Math.min(line, lastLine));
  };
  // The unmodified source is parsed first, so that a syntax error refers to what the model wrote.
  evaluate(source).dispose();
  // Finds integer literals that would be rounded. Each is replaced with `0x`, which is a syntax error in code but
  // harmless in a string or a comment.
  const probe = source.replace(LONG_INTEGER, (digits) =>
    Number.isSafeInteger(Number(digits.replaceAll('_', ''))) ? digits : '0x',
  );
  if (probe !== source) evaluate(probe, 'This integer is too long for a number. End it with n, to make it a BigInt.');
  return evaluate(withTrackedFunctions(source));
}

function withoutTypes(source: string, lastLine: number): string {
  try {
    return transform(source, { transforms: ['typescript'], disableESTransforms: true, keepUnusedImports: true }).code;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    const { loc } = error as { loc?: { line: number } };
    throw new CompileError(error.message.replace(/ \(\d+:\d+\)$/, ''), loc && Math.min(loc.line, lastLine));
  }
}

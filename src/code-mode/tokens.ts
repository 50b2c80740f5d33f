import { createRequire } from 'node:module';
import type * as Tokenizer from 'sucrase/dist/types/parser/tokenizer/index.js';
import type { Scope } from 'sucrase/dist/types/parser/tokenizer/state.js';
import type * as Types from 'sucrase/dist/types/parser/tokenizer/types.js';
import type * as Base from 'sucrase/dist/types/parser/traverser/base.js';
import type * as Statements from 'sucrase/dist/types/parser/traverser/statement.js';

// Sucrase keeps its type declarations in a separate folder from its code.
const load = createRequire(import.meta.url);
const tokenizer = load('sucrase/dist/parser/tokenizer/index.js') as typeof Tokenizer;
const { TokenType } = load('sucrase/dist/parser/tokenizer/types.js') as typeof Types;
const base = load('sucrase/dist/parser/traverser/base.js') as typeof Base;
const { parseStatement } = load('sucrase/dist/parser/traverser/statement.js') as typeof Statements;

/** The tokens from the index `first` up to, but not including, `end`. */
export interface TokenRange {
  readonly first: number;
  readonly end: number;
}

export interface SourceEdit {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

export const insertion = (at: number, text: string): SourceEdit => ({ start: at, end: at, text });

/** JavaScript that sucrase has already accepted, as tokens. Sucrase builds no syntax tree. */
export class TokenizedSource {
  readonly tokens: readonly Tokenizer.Token[];
  readonly scopes: readonly Scope[];
  /** The top-level statements, without their semicolons. */
  readonly statements: TokenRange[] = [];

  constructor(readonly source: string) {
    base.initParser(source, false, false, false);
    tokenizer.nextToken();
    const ranges: TokenRange[] = [];
    while (!tokenizer.match(TokenType.eof) && !base.state.error) {
      const first = base.state.tokens.length;
      parseStatement(true);
      ranges.push({ first, end: base.state.tokens.length });
    }
    if (base.state.error) throw base.augmentError(base.state.error);
    this.tokens = base.state.tokens;
    this.scopes = base.state.scopes;
    for (const range of ranges) {
      const end = this.textAt(range.end - 1) === ';' ? range.end - 1 : range.end;
      if (end > range.first) this.statements.push({ first: range.first, end });
    }
  }

  /** It is empty for the text inside a template literal, which may look like any token. */
  textAt(index: number): string {
    const token = this.tokens[index];
    return token && token.type !== TokenType.template ? this.source.slice(token.start, token.end) : '';
  }

  textsOf({ first, end }: TokenRange): string[] {
    return Array.from({ length: Math.max(end - first, 0) }, (_, offset) => this.textAt(first + offset));
  }

  /** Whether the token reads or calls a variable, as opposed to declaring one or naming a property. */
  isVariableAt(index: number): boolean {
    const role = this.tokens[index]?.identifierRole;
    return role === tokenizer.IdentifierRole.Access || role === tokenizer.IdentifierRole.ObjectShorthand;
  }

  isDeclaredAt(index: number): boolean {
    return tokenizer.isDeclaration(this.tokens[index]!);
  }

  /** The text outside the top-level statements. */
  topLevelComments(): string {
    return this.edited(this.statements.map((statement) => this.replacement(statement, ' ')));
  }

  lineAt(index: number): number {
    return this.source.slice(0, this.tokens[index]!.start).split('\n').length;
  }

  /** The index of the bracket that pairs with the one at `from`. */
  partnerOf(from: number, partner: string, step: 1 | -1): number {
    let index = from;
    for (let depth = 1; depth > 0 && this.tokens[index]; ) {
      index += step;
      depth += Number(this.textAt(index) === this.textAt(from)) - Number(this.textAt(index) === partner);
    }
    return index;
  }

  /** The lines that follow keep their numbers. */
  replacement({ first, end }: TokenRange, text: string): SourceEdit {
    const place = { start: this.tokens[first]!.start, end: this.tokens[end - 1]!.end };
    return { ...place, text: text + this.source.slice(place.start, place.end).replace(/[^\n]/g, '') };
  }

  edited(edits: readonly SourceEdit[]): string {
    let result = '';
    let copied = 0;
    for (const { start, end, text } of edits.toSorted((a, b) => a.start - b.start)) {
      result += this.source.slice(copied, start) + text;
      copied = end;
    }
    return result + this.source.slice(copied);
  }
}

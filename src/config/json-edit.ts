import { createScanner, findNodeAtLocation, type Node, parseTree } from '#jsonc-parser';

// jsonc-parser's own `modify` reformats the neighbouring member, and deletes the comments beside one that it removes.

const treeOf = (text: string): Node => parseTree(text, [], { allowTrailingComma: true }) as Node;
const endOf = ({ offset, length }: Node): number => offset + length;
const lineStart = (text: string, offset: number): number =>
  Math.max(text.lastIndexOf('\n', offset - 1), text.lastIndexOf('\r', offset - 1)) + 1;
const indentAt = (text: string, offset: number): string =>
  /^[ \t]*/.exec(text.slice(lineStart(text, offset)))?.[0] ?? '';
const startsLine = (text: string, offset: number): boolean => text.slice(lineStart(text, offset), offset).trim() === '';

function commaAfter(text: string, member: Node): number | undefined {
  const scanner = createScanner(text, true);
  scanner.setPosition(endOf(member));
  scanner.scan();
  return text[scanner.getTokenOffset()] === ',' ? scanner.getTokenOffset() : undefined;
}

/** Adds a member at `path`, which must not exist yet, to valid JSON with comments. All other text is preserved. */
export function withMember(text: string, path: readonly string[], value: unknown): string {
  const root = treeOf(text);
  const [parentPath, name = ''] = [path.slice(0, -1), path.at(-1)];
  const parent = findNodeAtLocation(root, parentPath);
  if (!parent) return withMember(text, parentPath, { [name]: value });

  const lineBreak = /\r\n?|\n/.exec(text)?.[0] ?? '\n';
  const [top, last] = [root.children?.[0], parent.children?.at(-1)];
  const step = top && startsLine(text, top.offset) ? indentAt(text, top.offset) : '  ';
  const outer = indentAt(text, parent.offset);
  const indent = last && startsLine(text, last.offset) ? indentAt(text, last.offset) : outer + step;
  const isOneLine = top !== undefined && !/[\r\n]/.test(text.slice(root.offset, endOf(root)));
  const json = JSON.stringify(value, undefined, isOneLine ? '' : step).replaceAll('\n', lineBreak + indent);
  const hasTrailingComma = last && commaAfter(text, last) !== undefined;
  const member = `${isOneLine ? '' : lineBreak + indent}${JSON.stringify(name)}: ${json}${hasTrailingComma ? ',' : ''}`;

  const close = endOf(parent) - 1;
  const at = text.slice(0, close).trimEnd().length;
  const gap = isOneLine || startsLine(text, close) ? text.slice(at, close) : lineBreak + outer;
  const commaAt = last && !hasTrailingComma ? endOf(last) : undefined;
  const before = commaAt === undefined ? text.slice(0, at) : `${text.slice(0, commaAt)},${text.slice(commaAt, at)}`;
  return before + member + gap + text.slice(close);
}

export function withoutMember(text: string, path: readonly string[]): string {
  const parent = findNodeAtLocation(treeOf(text), path.slice(0, -1));
  const member = parent?.children?.find(({ children }) => children?.[0]?.value === path.at(-1));
  if (!parent || !member) return text;

  const cut = (from: string, start: number, end: number): string => from.slice(0, start) + from.slice(end);
  const ownComma = commaAfter(text, member);
  let rest = cut(ownComma === undefined ? text : cut(text, ownComma, ownComma + 1), member.offset, endOf(member));
  const blank = startsLine(rest, member.offset) && /^[ \t]*(\r\n?|\n)/.exec(rest.slice(member.offset));
  if (blank) rest = cut(rest, lineStart(rest, member.offset), member.offset + blank[0].length);
  const previous = ownComma === undefined ? parent.children?.at(-2) : undefined;
  const earlierComma = previous && commaAfter(text, previous);
  return earlierComma === undefined ? rest : cut(rest, earlierComma, earlierComma + 1);
}

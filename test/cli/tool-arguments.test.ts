import { describe, expect, it } from 'vitest';
import { parsePairs } from '../../src/cli/arguments/pairs.js';
import { argumentsFrom } from '../../src/cli/arguments/tool-arguments.js';

const $defs = { count: { type: 'integer' }, loop: { anyOf: [{ $ref: '#/$defs/loop' }, { type: 'boolean' }] } };

function convert(properties, words, base = {}) {
  const schema = { type: 'object', properties, $defs };
  return argumentsFrom(parsePairs(words, 'Argument'), schema, base);
}

describe('key=value arguments', () => {
  it.each([
    [{ type: 'string' }, '007', '007'],
    [{ type: 'string' }, '{"a":1}', '{"a":1}'],
    [{ type: 'string' }, 'a=b', 'a=b'],
    [{ type: 'string' }, '', ''],
    [{ type: ['number', 'string'] }, '007', '007'],
    [{ type: 'integer' }, '007', 7],
    [{ type: 'number' }, '-1.5e3', -1500],
    [{ type: 'number' }, '', ''],
    [{ type: 'number' }, '0x10', '0x10'],
    [{ type: 'boolean' }, 'True', true],
    [{ anyOf: [{ type: 'number' }, { type: 'null' }] }, 'null', null],
    [{ anyOf: [{ type: 'string', enum: ['auto'] }, { type: 'number' }] }, '5', 5],
    [{ enum: ['1', 2] }, '1', '1'],
    [{ enum: ['1', 2] }, '2', 2],
    [{ $ref: '#/$defs/count' }, '3', 3],
    [{ $ref: '#/$defs/loop' }, 'false', false],
    [{ type: 'array', items: { type: 'number' } }, '[1,2]', [1, 2]],
    [{ type: 'array', items: { type: 'string' } }, '007', ['007']],
    [{ type: 'object' }, '{"a":1}', { a: 1 }],
    [{ type: 'array' }, '[6.02e23,"12345678901234567890"]', [6.02e23, '12345678901234567890']],
    [{ type: 'integer' }, '12345678901234567890', 12345678901234567890n],
    [{ type: 'number' }, '+9007199254740993.0', 9007199254740993n],
    [{ type: 'array' }, '[1,9007199254740993]', [1, 9007199254740993n]],
    [{}, '{"id":-9007199254740993}', { id: -9007199254740993n }],
    [{ type: 'integer' }, '5\n', 5],
    [{ type: 'string' }, ' a\n', ' a\n'],
    [{}, '7', 7],
    [{}, '1.10', '1.10'],
    [{}, 'word', 'word'],
  ])('for %j, %j becomes %o', (schema, text, value) => {
    expect(convert({ key: schema }, [`key=${text}`])).toEqual({ key: value });
  });

  it('takes key:=json as it is', () => {
    expect(convert({ key: { type: ['string', 'null'] } }, ['key:=null'])).toEqual({ key: null });
  });

  it("gathers a list's repeated key, in place of what --args gave", () => {
    const properties = { ids: { type: 'array', items: { type: 'integer' } } };
    expect(convert(properties, ['ids=1', 'ids=2'], { ids: [0], other: 1 })).toEqual({ ids: [1, 2], other: 1 });
  });

  it('reaches into an object, unless the dot is part of the name', () => {
    const properties = { to: { properties: { floor: { type: 'integer' } } }, 'to.whom': { type: 'string' } };
    const args = convert(properties, ['to.floor=2', 'to.whom=3'], { to: { zip: '1' } });
    expect(args).toEqual({ to: { zip: '1', floor: 2 }, 'to.whom': '3' });
  });

  it('keeps any key as its own', () => {
    const args = convert({ count: {} }, ['cuont=1', '__proto__={"a":1}']);
    expect(JSON.stringify(args)).toBe('{"cuont":1,"__proto__":{"a":1}}');
  });

  it.each([
    [{ type: 'string' }, ['key=a', 'key=b'], /given twice/],
    [{}, ['key:=1e400'], /too large/],
    [{ type: 'array' }, ['key=[a,b]'], /not JSON/],
    [{ type: 'object' }, ['key={a:1}'], /not JSON/],
    [{}, ['key=1', 'stray'], /Argument 2 must look like name=value/],
  ])('for %j, refuses %j', (schema, words, message) => {
    expect(() => convert({ key: schema }, words)).toThrow(message);
  });
});

describe('a path', () => {
  const text = { type: 'string' };
  const properties = {
    items: { type: 'array', items: { type: 'object', properties: { sku: text, count: { type: 'integer' } } } },
    grid: { type: 'array', items: { type: 'array', items: { type: 'integer' } } },
    pair: { type: 'array', prefixItems: [text, { type: 'integer' }] },
    tags: { type: 'array', items: text },
    labels: { type: 'object', additionalProperties: text },
    'filter[name]': text,
    code: text,
  };

  it.each([
    ['items[0].sku=007 items[0].count=007', { items: [{ sku: '007', count: 7 }] }],
    ['items[1].sku=b items.0.sku=a', { items: [{ sku: 'a' }, { sku: 'b' }] }],
    ['items[].sku=a items[].count=2', { items: [{ sku: 'a', count: 2 }] }],
    ['items={"sku":"a"} items[0].count=2', { items: [{ sku: 'a', count: 2 }] }],
    ['grid[0][0]=1 grid[0][1]=2 grid[1]:=[3]', { grid: [[1, 2], [3]] }],
    ['pair[0]=1 pair[1]=1', { pair: ['1', 1] }],
    ['tags[]=a tags[]=b', { tags: ['a', 'b'] }],
    ['labels.app.io/name=a filter[name]=b', { labels: { 'app.io/name': 'a' }, 'filter[name]': 'b' }],
  ])('%s is followed', (line, args) => {
    expect(convert(properties, line.split(' '))).toEqual(args);
  });

  it('changes one item of what --args gave', () => {
    const args = convert(properties, ['items[1].count=2'], { items: [{ sku: 'a' }, { sku: 'b' }] });
    expect(args).toEqual({ items: [{ sku: 'a' }, { sku: 'b', count: 2 }] });
  });

  it.each([
    ['items.sku=a', /as in items\[0\]\.sku/],
    ['items[].sku=a items[].sku=b', /Number the items/],
    ['items[0].sku=a items[].count=1', /Number the items/],
    ['items[1].sku=a code=x', /gap/],
    ['items[4000000000].sku=a', /gap/],
    ['items[-1].sku=a', /unclear/],
    ['items[0]sku=a', /unclear/],
    ['items[0]..sku=a', /unclear/],
    ['code[0]=a', /not a list/],
    ['code.x=a', /no fields/],
    ['labels.a=1 labels={}', /given twice/],
  ])('%s is refused', (line, message) => {
    expect(() => convert(properties, line.split(' '))).toThrow(message);
  });
});

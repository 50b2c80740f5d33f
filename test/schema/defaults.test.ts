import { expect, it } from 'vitest';
import { checking, OK, taking } from './support.js';

const scale = { type: 'string', default: 'css' };
const needsScale = { required: ['scale'] };
const options = taking({ scale }, needsScale);
const ref = (name) => ({ $ref: `#/$defs/${name}` });
const missing = (name) => expect.stringContaining(`must have required property '${name}'`);

it.each([
  ['at the top', options, {}],
  ['that is null', taking({ scale: { type: 'string', default: null } }, needsScale), {}],
  ['in a nested object', taking({ 'a/b': options }), { 'a/b': {} }],
  ['in the items of a list', taking({ v: { items: options } }), { v: [{}, { scale: 'device' }, {}] }],
  ['in an object behind $ref', taking({ v: ref('options') }, { $defs: { options } }), { v: {} }],
  [
    'in an object behind an anchor',
    taking({ v: { $ref: '#o' } }, { $defs: { o: { $anchor: 'o', ...options } } }),
    { v: {} },
  ],
  ['that is itself behind $ref', taking({ scale: ref('scale') }, { ...needsScale, $defs: { scale } }), {}],
  ['beside its $ref', taking({ scale: { ...ref('any'), default: 1 } }, { ...needsScale, $defs: { any: {} } }), {}],
  ['in its own allOf', taking({ scale: { allOf: [scale] } }, needsScale), {}],
  ['in another part of allOf', { allOf: [needsScale, taking({ scale })] }, {}],
  ['outside the $ref that requires it', taking({ scale }, { ...ref('base'), $defs: { base: needsScale } }), {}],
  [
    'that allOf gives to a nested object',
    { allOf: [taking({ v: needsScale }), taking({ v: taking({ scale }) })] },
    { v: {} },
  ],
  ['in a branch of anyOf', taking({ v: { anyOf: [options, { type: 'null' }] } }), { v: {} }],
  ['outside the branch that requires it', taking({ scale }, { oneOf: [needsScale, { required: ['other'] }] }), {}],
  ['in a conditional branch', taking({ scale }, { if: { required: ['a'] }, else: needsScale }), {}],
])('lets a required property be left out with a default %s, and fills in nothing', async (_, schema, args) => {
  const { call, puppet, warnings } = await checking(schema);
  expect(await call(args)).toBe(OK);
  expect([puppet.paramsOf('tools/call')[0].arguments, warnings()]).toEqual([args, []]);
});

it('still checks the value if it is given, and still requires the others', async () => {
  const { call } = await checking(taking({ scale, url: {} }, { required: ['scale', 'url'] }));
  expect(await call({ url: 1, scale: 1 })).toContain('"scale" must be string');
  expect(await call({})).toMatch(/: must have required property 'url'\.$/);
});

it('keeps a shared definition strict where it gets no default', async () => {
  const properties = { loose: taking({ scale }, ref('base')), strict: ref('base') };
  const { call } = await checking(taking(properties, { $defs: { base: needsScale } }));
  expect([await call({ loose: {} }), await call({ loose: {}, strict: {} })]).toEqual([OK, missing('scale')]);
});

it('takes no default from another branch, or from a property named default', async () => {
  const branches = [needsScale, taking({ scale }, { required: ['other'] })];
  const { call } = await checking(
    taking({ a: { anyOf: branches }, b: taking({ scale: taking({ default: {} }) }, needsScale) }),
  );
  expect([await call({ a: {} }), await call({ b: {} })]).toEqual([missing('scale'), missing('scale')]);
});

it('changes nothing for a oneOf or a not that is satisfied', async () => {
  const exactlyOne = { oneOf: [options, { required: ['other'] }] };
  const { call } = await checking(taking({ scale, a: exactlyOne, b: { not: options } }, needsScale));
  expect(await call({ a: { other: 1 }, b: {} })).toBe(OK);
});

it('requires it of a result', async () => {
  const { call } = await checking(options, 'outputSchema');
  expect(await call({})).toEqual(missing('scale'));
});

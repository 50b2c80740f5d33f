import { EmbeddingSearch, KeywordSearch } from 'mcp-patchbay';
import { expect, test } from 'vitest';

const embed = () => [];

test.each([
  [KeywordSearch, { synonym: [] }, /no option "synonym".*"synonyms"/],
  [EmbeddingSearch, { embed, model: 'm', backgound: true }, /no option "backgound".*"background"/],
  [EmbeddingSearch, { url: 'https://example.test', model: 'm', api_key: 'a' }, /no option "api_key".*"apiKey"/],
  [EmbeddingSearch, { embed, url: 'https://example.test', model: 'm' }, /one of "embed" and "url"/],
  [EmbeddingSearch, undefined, /"model"/],
])('a ranker refuses options that it would ignore (%#)', (Ranker, options, message) => {
  expect(() => new Ranker(options as never)).toThrow(
    expect.objectContaining({ code: 'INVALID_CONFIG', message: expect.stringMatching(message) }),
  );
});

export { EmbeddingSearch, type EmbeddingSearchOptions } from './embedding.js';
export { KeywordSearch } from './keyword.js';

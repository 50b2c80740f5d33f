export { type EmbeddingEndpointOptions, EmbeddingSearch, type EmbeddingSearchOptions } from './embedding.js';
export { KeywordSearch } from './keyword.js';
export { DEFAULT_GLOSSARY, DEFAULT_SYNONYMS, type KeywordSearchOptions } from './vocabulary.js';

import { defineConfig } from 'vitest/config';
import base, { alias } from '../../vitest.config.js';

export default defineConfig({
  resolve: { alias },
  test: { ...base.test, include: ['test/redis/**/*.test.ts'], exclude: [] },
});

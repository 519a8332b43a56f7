import { expect, test } from 'vitest';
import { postRendersHooks } from './post-renderers.ts';

test.for([
  [undefined, false, true],
  [undefined, true, false],
  ['nohooks', false, false],
  ['combined', true, true],
  ['separate', true, true],
])(
  'under the strategy %s, where hooks skip post-renderers by default: %s, they are post-rendered: %s',
  ([postRenderStrategy, hooksSkipPostRenderers, expected]) =>
    expect(postRendersHooks({ spec: { postRenderStrategy } }, { hooksSkipPostRenderers })).toBe(expected),
);

import type { Rule } from '../crd-under-review.ts';
import { skip } from '../verdict.ts';

export const postRenderer: Rule = ({ postRendered }) => (postRendered ? skip('post-renderer') : undefined);

import type { Rule } from '../subject.ts';
import { skip } from '../verdict.ts';

export const postRenderer: Rule = ({ postRendered }) => (postRendered ? skip('post-renderer') : undefined);

// Charts and tenants supply expressions and schemas, so the work done for them is counted. Steps are counted in place
// of time, so that a busy machine gives the same answer as an idle one.

export interface Budget {
  left: number;
}

const SPENT = new RangeError('the budget is spent');
let current: Budget = { left: Infinity };

export function spend(steps: number): void {
  if ((current.left -= steps) < 0) throw SPENT;
}

/** Undefined if the work runs out of budget or of stack. What it spends also counts against a budget around it. */
export function within<T>(budget: Budget, work: () => T): T | undefined {
  const [outer, granted] = [current, budget.left];
  current = budget;
  try {
    const result = work();
    return budget.left < 0 ? undefined : result;
  } catch (error) {
    if (budget.left < 0 || error instanceof RangeError) return undefined;
    throw error;
  } finally {
    current = outer;
    budget.left = Math.max(budget.left, 0);
    outer.left -= granted - budget.left;
  }
}

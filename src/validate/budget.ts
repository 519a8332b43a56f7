// Limits the work that is done for the expressions and schemas that charts and tenants supply. The limit counts steps
// and not time, so that a busy machine gives the same answer as an idle one.

export interface Budget {
  /** The number of steps that may still be spent. */
  left: number;
}

const SPENT = new RangeError('the budget is spent');
let current: Budget = { left: Infinity };

/** Charges steps to the budget of the innermost `withBudget`, and throws once that budget is spent. */
export function spend(steps: number): void {
  current.left -= steps;
  if (current.left < 0) throw SPENT;
}

/** Returns undefined if the work runs out of budget or of stack. Its steps also count against an enclosing budget. */
export function withBudget<T>(budget: Budget, work: () => T): T | undefined {
  const outer = current;
  const granted = budget.left;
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

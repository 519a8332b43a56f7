import { isExpectedSkip } from './skips.ts';

const NO_REASON = 'no reason is given';

/** Whether the command line or the project's `tagsFilter` left the test out. vitest reports such a test as skipped. */
function isFilteredOut({ project, fullName, tags }) {
  const { tagsFilter = [], testNamePattern } = project.config;
  const excludes = (filter) => (filter.startsWith('!') ? tags.includes(filter.slice(1)) : !tags.includes(filter));
  return tagsFilter.some(excludes) || testNamePattern?.test(fullName) === false;
}

/** A vitest reporter that ends a run with the skipped tests, by reason. Under CI, an unexpected skip fails the run. */
export default class SkipReporter {
  onTestRunEnd(modules) {
    const tests = modules.flatMap((module) => [...module.children.allTests('skipped')]);
    const skipped = tests.filter((test) => !isFilteredOut(test));
    const lines = [];
    if (skipped.length < tests.length)
      lines.push(`Not selected: ${tests.length - skipped.length}, which the count above includes as skipped.`);
    if (skipped.length === 0) lines.push('No selected test was skipped.');

    for (const [reason, group] of Map.groupBy(skipped, (test) => test.result().note ?? NO_REASON)) {
      const isExpected = isExpectedSkip(reason);
      if (!isExpected && process.env.CI) process.exitCode = 1;
      lines.push(`${isExpected ? 'Skipped' : 'Skipped UNEXPECTEDLY'}, because ${reason}:`);
      lines.push(...group.map(({ module, fullName }) => `  ${module.relativeModuleId} > ${fullName}`));
    }
    console.log(lines.join('\n'));
  }
}

// Why a test may skip. A test passes one of these reasons to `skip`, and may add its own words after it.
import { spawnSync } from 'node:child_process';
import { NO_REAL_CHARTS } from './charts.ts';

export const lacks = (program) => spawnSync(program, ['--version']).error !== undefined;

export const NO_SOURCES = "FLUX_SOURCES_DIR is not set, so other projects' own manifests are not tried";
export const NO_REAL_FLUX = 'FLUX_BIN_DIR is not set';
export const NO_PROMTOOL = 'promtool is not on PATH, and conda-forge has none';
export const NO_PROMETHEUS = 'prometheus is not on PATH, and conda-forge has it only for Linux on x86-64';

/** Whether each reason is true here. A folder that is named but is of no use is a mistake, and excuses nothing. */
const IS_TRUE = {
  [NO_REAL_CHARTS]: (env) => !env.CHARTS_DIR,
  [NO_SOURCES]: (env) => !env.FLUX_SOURCES_DIR,
  [NO_REAL_FLUX]: (env) => !env.FLUX_BIN_DIR,
  [NO_PROMTOOL]: () => lacks('promtool'),
  [NO_PROMETHEUS]: () => !(process.platform === 'linux' && process.arch === 'x64') && lacks('prometheus'),
};

export const isExpectedSkip = (reason, env = process.env) =>
  Object.entries(IS_TRUE).some(([known, isTrue]) => reason.startsWith(known) && isTrue(env));

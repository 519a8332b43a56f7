// Tells whether a template may take a CRD from the chart's files. Most that use `.Files` read dashboards or scripts.
import type { Chart } from '../load.ts';

/** Matches each use of `.Files`, and captures the path or glob if the use names one outright. */
const USE_OF_FILES = /\.Files\b(?:\.(?:Get|GetBytes|GetString|Lines|Glob)\s+"([^"\\]*)")?/g;
/** A named template runs with the files of whichever chart includes it, and `.Subcharts` leads to those of others. */
const MAY_READ_OTHER_CHARTS = /\bdefine\s+"|\.Subcharts\b/;
/** Helm has no function that unpacks a file, so base64 is the only encoding in which a file can hide a CRD. */
const DECODES = /\bb64dec\b/;

/** Only the text before a glob's first wildcard is compared, which errs on the side of a match. */
function mayRead(text: string, files: readonly string[]): boolean {
  return [...text.matchAll(USE_OF_FILES)].some(([, glob = '']) => {
    const start = glob.replace(/[*?[{].*/s, '');
    return files.some((name) => name.startsWith(start));
  });
}

/** `charts` holds a chart and all its subcharts. Their templates may hand `values`, given as JSON, to `tpl`. */
export function mayReadCrdFiles(charts: readonly Chart[], values: string): boolean {
  const ofAllCharts = charts.flatMap(({ filesWithCrds }) => filesWithCrds);
  const inTemplates = charts.some(({ templates, filesWithCrds }) =>
    templates
      .filter(({ data }) => data.includes('.Files'))
      .map(({ data }) => data.toString())
      .some(
        (text) => DECODES.test(text) || mayRead(text, MAY_READ_OTHER_CHARTS.test(text) ? ofAllCharts : filesWithCrds),
      ),
  );
  return inTemplates || mayRead(values.replaceAll('\\"', '"'), ofAllCharts);
}

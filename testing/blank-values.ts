/** A HelmRelease's values as YAML, with the blanks and nulls that a kustomize component must leave as they are. */
export const VALUES = `
    resources:
    deep:
      blank:
      tilde: ~
      word: null
    empty: {map: {}, list: [], text: ''}
    list:
      -
      - name: a
        blank:
    text: ['on', 'null', '1.10']
    large: 9223372036854775807`;

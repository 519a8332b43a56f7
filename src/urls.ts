export const isOci = (text: string): boolean => /^oci:\/\//i.test(text);

/** Takes the user, the password and the query out of each URL in a text. */
export const withoutCredentials = (text: string): string =>
  text.replace(/(?<=:\/\/)(?:[^/\s]*@|[^/\s]*:\S*@(?!sha\d+:))/g, '').replace(/(?<=:\/\/[^\s?"]*)\?[^\s"]*/g, '');

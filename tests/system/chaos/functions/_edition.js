// A live edit rewrites this file in the hosts' project.
export const edition = 0;

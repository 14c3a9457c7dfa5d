/** Milliseconds, or text such as "250ms", "30s", "5m", "12h", "7d". */
export type Duration = number | string;

/** Bytes, or text such as "512KB", "16MB", "1GB". 1 MB is 2^20 bytes. */
export type Size = number | string;

/** Every error that Crux throws: the same tree and codes as in Python. */

export class CruxError extends Error {
  static code = "error";

  /** @param {string} message */
  constructor(message) {
    super(message);
    /** Stable, unlike the message. */
    this.code = new.target.code;
    // From the code, since a minifier renames classes.
    const words = this.code.replace(/(?:^|_)(.)/g, (_, letter) => letter.toUpperCase());
    this.name = new.target === CruxError ? "CruxError" : words;
  }
}

export class InvalidInput extends CruxError {
  static code = "invalid_input";
}
export class LimitExceeded extends InvalidInput {
  static code = "limit_exceeded";
}
export class WrongEmbedder extends InvalidInput {
  static code = "wrong_embedder";
}
export class UsageError extends CruxError {
  static code = "usage_error";
}
export class Closed extends UsageError {
  static code = "closed";
}
export class NotFound extends CruxError {
  static code = "not_found";
}
export class Conflict extends CruxError {
  static code = "conflict";
}
export class PermissionDenied extends CruxError {
  static code = "permission_denied";
}
export class Unauthenticated extends PermissionDenied {
  static code = "unauthenticated";
}
export class Unavailable extends CruxError {
  static code = "unavailable";
}
export class EmbedderFailed extends Unavailable {
  static code = "embedder_failed";
}
export class ModelFailed extends Unavailable {
  static code = "model_failed";
}
export class OutcomeUnknown extends CruxError {
  static code = "outcome_unknown";
}
export class FunctionFailed extends CruxError {
  static code = "function_failed";
}
export class ProtocolError extends CruxError {
  static code = "protocol_error";
}
export class StorageError extends CruxError {
  static code = "storage_error";
}
export class Corrupt extends StorageError {
  static code = "corrupt";
}
export class Incompatible extends StorageError {
  static code = "incompatible";
}

const KINDS = [
  ...[InvalidInput, LimitExceeded, WrongEmbedder, UsageError, Closed, NotFound, Conflict],
  ...[PermissionDenied, Unauthenticated, Unavailable, EmbedderFailed, ModelFailed],
  ...[OutcomeUnknown, FunctionFailed, ProtocolError, StorageError, Corrupt, Incompatible],
];

/**
 * The error that a server's `{code, message}` stands for.
 * @param {{code: string, message: string}} fault
 * @returns {CruxError}
 */
export function errorOf({ code, message }) {
  return new (KINDS.find((kind) => kind.code === code) ?? CruxError)(message);
}

#pragma once

#include <stdexcept>

namespace stoker {

/// The base of everything Stoker throws. The message says what was being done, the bad value and what to change.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A setting, an option or a call that cannot be honoured.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

/// A data set, stream, collator or batch that cannot be used.
class DataError : public Error {
 public:
  using Error::Error;
};

/// A model that failed, returned something unusable, or does not fit the weights given to it.
class ModelError : public Error {
 public:
  using Error::Error;
};

/// A forward or backward pass that did not fit into the device's or the host's memory.
class OutOfMemoryError : public ModelError {
 public:
  using ModelError::ModelError;
};

/// Another rank failed, died, or did not answer before the deadline.
class RankError : public Error {
 public:
  using Error::Error;
};

/// A file that cannot be read or written, or is malformed.
class IoError : public Error {
 public:
  using Error::Error;
};

/// A checkpoint that a later release of Stoker wrote.
class NewerFormatError : public IoError {
 public:
  using IoError::IoError;
};

/// Too many updates in a row had a NaN or infinite loss or gradient.
class NonFiniteError : public Error {
 public:
  using Error::Error;
};

}  // namespace stoker

// Why a kernel stopped. Python finds the words.
#pragma once

#include "buffer.h"

namespace recordloom {

struct Fault {
  enum Code { kNone, kMalformed, kWrongKind, kUndeclared, kTooManyKeys, kTooLarge };

  Code code = kNone;
  size_t row = 0;
  Bytes key;
  // The kind expected and the kind found; or, in `found`, a count or a size.
  uint64_t expected = 0, found = 0;

  explicit operator bool() const { return code != kNone; }
};

}  // namespace recordloom

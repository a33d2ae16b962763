// The two ends of a read. `_native.pyi` says what each function does.
#pragma once

#include "python.h"

namespace recordloom {

Object read_frames(PyObject* arguments);
Object split_rows(PyObject* arguments);

}  // namespace recordloom

// The steps of a read around decoding. `_native.pyi` says what each function does.
#pragma once

#include "python.h"

namespace recordloom {

Object read_frames(PyObject* arguments);
Object assemble(PyObject* arguments);
Object split_rows(PyObject* arguments);

}  // namespace recordloom

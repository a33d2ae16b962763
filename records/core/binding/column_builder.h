// The Python class that gathers a chunk of rows. `_native.pyi` describes it.
#pragma once

#include "python.h"

namespace recordloom {

Object column_builder_type();

}  // namespace recordloom

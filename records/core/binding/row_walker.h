// Copies Python rows into columns, following a plan of the schema.
//
// It takes only exact built-in and NumPy types whose values it can store unchanged. It declines any
// other row, right or wrong, so that the connectors alone decide what else is allowed and word
// every error. No Python code runs during a walk, so a row cannot change while it is read.
#pragma once

#include "python.h"

namespace recordloom {

// A value for Python to convert, whose snapshot is still to be taken.
struct Pending {
  struct Node* node;
  size_t position;
};

struct Node {
  enum Type { kDict, kList, kOptional, kNumber, kString, kOpaque };

  explicit Node(PyObject* plan);

  // Each is false if it declines, which leaves a part of the value behind until `truncate`.
  bool append(PyObject* value, std::vector<Pending>& pending);
  void truncate(size_t kept);

  // The bytes held here and below, apart from opaque values.
  size_t bytes() const;
  // Adds this node's content to `contents`, then that of its children, and starts afresh.
  void take(const Object& contents);

  Type type;
  size_t count = 0;
  std::vector<Node> children;

  // A dict. Rows mostly repeat the key objects of the row before, in the same order.
  Object child_numbers;
  std::vector<std::pair<Object, size_t>> last_keys;
  // A list of this length, or of any if it is negative.
  Py_ssize_t length = -1;
  // A number of this NumPy type. Strings in `names` stand for numbers.
  int dtype = NPY_NOTYPE;
  size_t item_size = 0;
  int64_t least = 0;
  uint64_t greatest = 0;
  Object names;
  // An opaque value.
  Object snapshot;
  bool may_be_absent = false;

  Buffer<uint8_t> values;   // Numbers, the bytes of strings, or presence flags.
  Buffer<int64_t> offsets;  // Of lists of any length, and of strings.
  std::vector<Object> objects;

 private:
  bool append_dict(PyObject* value, std::vector<Pending>& pending);
  bool append_list(PyObject* value, std::vector<Pending>& pending);
  bool append_items(PyObject* items, std::vector<Pending>& pending);
  bool append_columns(PyObject* columns, std::vector<Pending>& pending);
  bool append_array(PyArrayObject* array, int first_axis);
  bool append_elements(PyArrayObject* array, const char* data, int axis);
  bool append_number(PyObject* value);
  bool append_string(PyObject* value);
  bool append_element(int from, const void* element);
  bool append_integer(int64_t value);
  bool append_real(double value);
  Node* child_named(PyObject* key, size_t position);
  void start();
};

}  // namespace recordloom

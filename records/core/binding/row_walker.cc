#include "row_walker.h"

#include <cmath>
#include <string_view>

namespace recordloom {
namespace {

// Past this, an integer would be rounded twice on its way to float32.
constexpr int64_t kLargestExactReal = int64_t{1} << 53;

bool is_list_or_tuple(PyObject* value) {
  if (PyList_CheckExact(value) || PyTuple_CheckExact(value)) return true;
  // A named tuple, such as a box.
  const PyTypeObject* type = Py_TYPE(value);
  return PyTuple_Check(value) && type->tp_iter == PyTuple_Type.tp_iter &&
         type->tp_as_sequence->sq_length == PyTuple_Type.tp_as_sequence->sq_length;
}

template <typename Scalar>
const void* inside(PyObject* scalar) {
  return &reinterpret_cast<Scalar*>(scalar)->obval;
}

// The NumPy type of a NumPy scalar and the place of its value, or null.
std::pair<int, const void*> numpy_scalar(PyObject* value) {
  const PyTypeObject* type = Py_TYPE(value);
  if (type == &PyLongArrType_Type) return {NPY_LONG, inside<PyLongScalarObject>(value)};
  if (type == &PyFloatArrType_Type) return {NPY_FLOAT, inside<PyFloatScalarObject>(value)};
  if (type == &PyDoubleArrType_Type) return {NPY_DOUBLE, inside<PyDoubleScalarObject>(value)};
  if (type == &PyIntArrType_Type) return {NPY_INT, inside<PyIntScalarObject>(value)};
  if (type == &PyBoolArrType_Type) return {NPY_BOOL, inside<PyBoolScalarObject>(value)};
  if (type == &PyUByteArrType_Type) return {NPY_UBYTE, inside<PyUByteScalarObject>(value)};
  if (type == &PyByteArrType_Type) return {NPY_BYTE, inside<PyByteScalarObject>(value)};
  if (type == &PyShortArrType_Type) return {NPY_SHORT, inside<PyShortScalarObject>(value)};
  if (type == &PyUShortArrType_Type) return {NPY_USHORT, inside<PyUShortScalarObject>(value)};
  if (type == &PyUIntArrType_Type) return {NPY_UINT, inside<PyUIntScalarObject>(value)};
  if (type == &PyULongArrType_Type) return {NPY_ULONG, inside<PyULongScalarObject>(value)};
  if (type == &PyLongLongArrType_Type) return {NPY_LONGLONG, inside<PyLongLongScalarObject>(value)};
  return {NPY_NOTYPE, nullptr};
}

PyObject* item_of(PyObject* plan, Py_ssize_t at) {
  PyObject* item = PyTuple_GetItem(plan, at);
  if (!item) throw PythonError();
  return item;
}

}  // namespace

Node::Node(PyObject* plan) {
  const Bytes tag = utf8_of(item_of(plan, 0));
  const std::string_view name(reinterpret_cast<const char*>(tag.data), tag.size);
  if (name == "dict") {
    type = kDict;
    child_numbers = Object(PyDict_New());
    PyObject *members = item_of(plan, 1), *key, *member;
    require(PyDict_CheckExact(members), "expected a dict of plans");
    for (Py_ssize_t at = 0; PyDict_Next(members, &at, &key, &member);) {
      require(PyUnicode_CheckExact(key), "expected a name");
      last_keys.emplace_back(Object::borrow(key), children.size());
      if (PyDict_SetItem(child_numbers.get(), key, make_int(children.size()).get())) {
        throw PythonError();
      }
      children.emplace_back(member);
    }
  } else if (name == "list") {
    type = kList;
    children.emplace_back(item_of(plan, 1));
    if (item_of(plan, 2) != Py_None) {
      length = PyLong_AsSsize_t(item_of(plan, 2));
      if (PyErr_Occurred()) throw PythonError();
    }
  } else if (name == "optional") {
    type = kOptional;
    may_be_absent = true;
    children.emplace_back(item_of(plan, 1));
  } else if (name == "number") {
    type = kNumber;
    require(PyArray_DescrCheck(item_of(plan, 1)), "expected a dtype");
    const auto* descriptor = reinterpret_cast<PyArray_Descr*>(item_of(plan, 1));
    dtype = descriptor->type_num;
    require(dtype <= NPY_DOUBLE, "expected bool, an integer, float32 or float64");
    item_size = PyDataType_ELSIZE(descriptor);
    const bool is_signed = PyTypeNum_ISSIGNED(dtype);
    greatest = dtype == NPY_BOOL ? 1 : UINT64_MAX >> (64 - 8 * item_size + is_signed);
    if (PyTypeNum_ISFLOAT(dtype)) greatest = kLargestExactReal - 1;
    least = is_signed || PyTypeNum_ISFLOAT(dtype) ? -static_cast<int64_t>(greatest) - 1 : 0;
    names = Object(PyDict_Copy(item_of(plan, 2)));
  } else if (name == "string") {
    type = kString;
  } else {
    require(name == "opaque", "expected a plan");
    type = kOpaque;
    snapshot = Object::borrow(item_of(plan, 1));
    may_be_absent = item_of(plan, 2) == Py_True;
  }
  start();
}

void Node::start() {
  count = 0;
  if (type == kString || (type == kList && length < 0)) offsets.push(0);
}

RECORDLOOM_INLINE bool Node::append_real(double value) {
  if (dtype == NPY_FLOAT) {
    const float rounded = static_cast<float>(value);
    if (std::isinf(rounded) && !std::isinf(value)) return false;
    store(values.extend(4), rounded);
  } else if (dtype == NPY_DOUBLE) {
    store(values.extend(8), value);
  } else {
    return false;
  }
  return true;
}

RECORDLOOM_INLINE bool Node::append_integer(int64_t value) {
  if (value < least || (value > 0 && static_cast<uint64_t>(value) > greatest)) return false;
  if (PyTypeNum_ISFLOAT(dtype)) return append_real(static_cast<double>(value));
  store(values.reserve(8), value);  // Its low bytes are the narrower integer.
  values.extend(item_size);
  return true;
}

RECORDLOOM_INLINE bool Node::append_element(int from, const void* element) {
  if (from == dtype) {
    copy_bytes(values.extend(item_size), static_cast<const uint8_t*>(element), item_size);
    return true;
  }
  const auto append_unsigned = [&](uint64_t value) {
    return value <= INT64_MAX && append_integer(static_cast<int64_t>(value));
  };
  switch (from) {
    case NPY_BOOL: return append_integer(load<npy_bool>(element) != 0);
    case NPY_BYTE: return append_integer(load<npy_byte>(element));
    case NPY_UBYTE: return append_integer(load<npy_ubyte>(element));
    case NPY_SHORT: return append_integer(load<npy_short>(element));
    case NPY_USHORT: return append_integer(load<npy_ushort>(element));
    case NPY_INT: return append_integer(load<npy_int>(element));
    case NPY_UINT: return append_integer(load<npy_uint>(element));
    case NPY_LONG: return append_integer(load<npy_long>(element));
    case NPY_ULONG: return append_unsigned(load<npy_ulong>(element));
    case NPY_LONGLONG: return append_integer(load<npy_longlong>(element));
    case NPY_ULONGLONG: return append_unsigned(load<npy_ulonglong>(element));
    case NPY_FLOAT: return append_real(load<float>(element));
    case NPY_DOUBLE: return append_real(load<double>(element));
    default: return false;
  }
}

RECORDLOOM_INLINE bool Node::append_number(PyObject* value) {
  bool is_taken;
  if (PyFloat_CheckExact(value)) {
    is_taken = append_real(PyFloat_AS_DOUBLE(value));
  } else if (PyLong_CheckExact(value) || PyBool_Check(value)) {
    int overflows;
    const int64_t integer = PyLong_AsLongLongAndOverflow(value, &overflows);
    is_taken = !overflows && append_integer(integer);
  } else if (PyUnicode_CheckExact(value)) {
    PyObject* index = PyDict_GetItem(names.get(), value);
    is_taken = index && PyLong_CheckExact(index) && append_integer(PyLong_AsLongLong(index));
  } else if (PyArray_CheckExact(value)) {
    return append_array(reinterpret_cast<PyArrayObject*>(value), 0);
  } else {
    const auto [from, element] = numpy_scalar(value);
    is_taken = element && append_element(from, element);
  }
  count += is_taken;
  return is_taken;
}

bool Node::append_string(PyObject* value) {
  Object encoded;
  const void* data;
  size_t size;
  const bool is_text = PyUnicode_CheckExact(value) || Py_IS_TYPE(value, &PyUnicodeArrType_Type);
  if (is_text && PyUnicode_IS_COMPACT_ASCII(value)) {
    data = PyUnicode_DATA(value);
    size = PyUnicode_GET_LENGTH(value);
  } else {
    if (is_text) {
      // `PyUnicode_AsUTF8` would leave a second copy inside the user's string.
      if (!(value = PyUnicode_AsUTF8String(value))) return PyErr_Clear(), false;
      encoded = Object(value);
    }
    if (!PyBytes_CheckExact(value)) return false;
    data = PyBytes_AS_STRING(value);
    size = PyBytes_GET_SIZE(value);
  }
  copy_bytes(values.extend(size), static_cast<const uint8_t*>(data), size);
  offsets.push(values.size());
  ++count;
  return true;
}

bool Node::append(PyObject* value, std::vector<Pending>& pending) {
  switch (type) {
    case kNumber: return append_number(value);
    case kString: return append_string(value);
    case kDict: return append_dict(value, pending);
    case kList: return append_list(value, pending);
    case kOptional:
      if (value != Py_None && !children[0].append(value, pending)) return false;
      values.push(value != Py_None);
      offsets.push(children[0].count);
      break;
    case kOpaque:
      objects.push_back(Object::borrow(value));
      pending.push_back({this, count});
      break;
  }
  ++count;
  return true;
}

RECORDLOOM_INLINE Node* Node::child_named(PyObject* key, size_t position) {
  if (position >= last_keys.size()) return nullptr;
  auto& [last_key, number] = last_keys[position];
  if (last_key.get() != key) {
    // A subclass could compare in Python.
    PyObject* found =
        PyUnicode_CheckExact(key) ? PyDict_GetItem(child_numbers.get(), key) : nullptr;
    if (!found) return nullptr;
    last_key = Object::borrow(key);
    number = PyLong_AsSize_t(found);
  }
  return &children[number];
}

bool Node::append_dict(PyObject* value, std::vector<Pending>& pending) {
  if (!PyDict_CheckExact(value)) return false;
  const size_t size = PyDict_GET_SIZE(value);
  Py_ssize_t at = 0;
  for (size_t position = 0; position < size; ++position) {
    PyObject *key, *member;
    PyDict_Next(value, &at, &key, &member);
    Node* child = child_named(key, position);
    if (!child) return false;
    if (!(child->type == kNumber ? child->append_number(member) : child->append(member, pending))) {
      return false;
    }
  }
  ++count;
  if (size == children.size()) return true;
  for (Node& child : children) {
    if (child.count < count && !(child.may_be_absent && child.append(Py_None, pending)))
      return false;
  }
  return true;
}

bool Node::append_list(PyObject* value, std::vector<Pending>& pending) {
  Node& child = children[0];
  const size_t before = child.count;
  if (!child.append_items(value, pending)) return false;
  if (length >= 0 && child.count - before != static_cast<size_t>(length)) return false;
  if (length < 0) offsets.push(child.count);
  ++count;
  return true;
}

// Appends each item of a list, each row of an array, or each row of a dict of lists.
bool Node::append_items(PyObject* items, std::vector<Pending>& pending) {
  if (is_list_or_tuple(items)) {
    const Span<PyObject*> all{PySequence_Fast_ITEMS(items), static_cast<size_t>(Py_SIZE(items))};
    for (PyObject* item : all) {
      if (!(type == kNumber ? append_number(item) : append(item, pending))) return false;
    }
    return true;
  }
  if (PyArray_CheckExact(items)) return append_array(reinterpret_cast<PyArrayObject*>(items), 1);
  return type == kDict && PyDict_CheckExact(items) && append_columns(items, pending);
}

bool Node::append_columns(PyObject* columns, std::vector<Pending>& pending) {
  if (children.empty() || static_cast<size_t>(PyDict_GET_SIZE(columns)) != children.size()) {
    return false;
  }
  PyObject *key, *column;
  size_t position = 0, rows = 0;
  for (Py_ssize_t at = 0; PyDict_Next(columns, &at, &key, &column); ++position) {
    Node* child = child_named(key, position);
    if (!child || !child->append_items(column, pending)) return false;
    if (position && child->count != rows) return false;
    rows = child->count;
  }
  count = rows;
  return true;
}

// The axes before `first_axis` run over values of this node, and each other one is a list.
bool Node::append_array(PyArrayObject* array, int first_axis) {
  const int rank = PyArray_NDIM(array);
  // Without values, the sizes of the other axes are bounded by nothing.
  const bool is_hollow = !PyArray_SIZE(array) && PyArray_DIM(array, 0);
  if (rank < first_axis || is_hollow || PyArray_ISBYTESWAPPED(array)) return false;
  Node* node = this;
  size_t items = first_axis ? PyArray_DIM(array, 0) : 1;
  for (int axis = first_axis; axis < rank; ++axis, node = &node->children[0]) {
    const npy_intp size = PyArray_DIM(array, axis);
    if (node->type != kList || (node->length >= 0 && node->length != size)) return false;
    for (size_t item = 1; node->length < 0 && item <= items; ++item) {
      node->offsets.push(node->children[0].count + item * size);
    }
    node->count += items;
    items *= size;
  }
  if (node->type != kNumber || PyArray_TYPE(array) > NPY_DOUBLE) return false;
  node->count += items;
  if (PyArray_TYPE(array) != node->dtype || !PyArray_IS_C_CONTIGUOUS(array)) {
    return node->append_elements(array, PyArray_BYTES(array), 0);
  }
  const size_t size = items * node->item_size;
  copy_bytes(node->values.extend(size), static_cast<const uint8_t*>(PyArray_DATA(array)), size);
  return true;
}

bool Node::append_elements(PyArrayObject* array, const char* data, int axis) {
  const int from = PyArray_TYPE(array), rank = PyArray_NDIM(array);
  if (!rank) return append_element(from, data);
  const npy_intp size = PyArray_DIM(array, axis), stride = PyArray_STRIDE(array, axis);
  for (npy_intp at = 0; at < size; ++at) {
    const char* item = data + at * stride;
    if (!(axis + 1 == rank ? append_element(from, item) : append_elements(array, item, axis + 1))) {
      return false;
    }
  }
  return true;
}

void Node::truncate(size_t kept) {
  count = kept;
  size_t inner = kept;
  switch (type) {
    case kNumber: return values.resize(kept * item_size);
    case kString: offsets.resize(kept + 1); return values.resize(offsets[kept]);
    case kOpaque: return objects.resize(kept);
    case kOptional:
      values.resize(kept);
      offsets.resize(kept);
      inner = kept ? offsets[kept - 1] : 0;
      break;
    case kList:
      if (length < 0) offsets.resize(kept + 1);
      inner = length < 0 ? offsets[kept] : kept * length;
      break;
    case kDict: break;
  }
  for (Node& child : children) child.truncate(inner);
}

size_t Node::bytes() const {
  const auto own = [](const Node& node) { return node.values.size() + 8 * node.offsets.size(); };
  size_t total = own(*this);
  for (const Node& child : children) total += child.children.empty() ? own(child) : child.bytes();
  return total;
}

void Node::take(const Object& contents) {
  const size_t held = values.size();
  const int element = type == kNumber ? dtype : type == kOptional ? NPY_BOOL : NPY_UINT8;
  Object content = make_array(std::move(values), element, type == kNumber ? item_size : 1);
  if (type == kOpaque) {
    content = Object(PyList_New(0));
    for (const Object& object : objects) recordloom::append(content, object);
    objects.clear();
  }
  const Object cuts = make_array(std::move(offsets), NPY_INT64);
  recordloom::append(contents, make_tuple(make_int(count), content, cuts));
  start();
  // Growing by steps would copy the next chunk twice. Room that stays unused costs nothing.
  values.reserve(std::min<size_t>(held + held / 8, 4 << 20));
  for (Node& child : children) child.take(contents);
}

}  // namespace recordloom
